//go:build ignore

// Takes orders by push. A 2xx answer acks one, and any other has it retried.
package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/url"
	"os"
)

func charge(response http.ResponseWriter, request *http.Request) {
	key, _ := url.PathUnescape(request.Header.Get("Outrider-Key"))
	var order struct{ Total json.Number }
	if err := json.NewDecoder(request.Body).Decode(&order); err != nil {
		http.Error(response, err.Error(), http.StatusInternalServerError)
	} else if order.Total == "" {
		http.Error(response, "the order has no total", http.StatusInternalServerError)
	} else {
		fmt.Printf("charged %s: %s\n", key, order.Total)
	}
}

func main() {
	http.HandleFunc("/orders", charge)
	log.Fatal(http.ListenAndServe("127.0.0.1:"+cmp.Or(os.Getenv("PORT"), "8080"), nil))
}
