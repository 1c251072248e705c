//go:build ignore

// Publishes an order.
package main

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"time"
)

var outrider = cmp.Or(os.Getenv("OUTRIDER_URL"), "http://127.0.0.1:7600")
var client = http.Client{Timeout: 15 * time.Second}

// publish returns the message's id. The Idempotency-Key makes the retries safe.
func publish(topic, key string, value []byte) (id string, err error) {
	header := http.Header{
		"Content-Type":    {"application/json"},
		"Outrider-Key":    {url.PathEscape(key)},
		"Idempotency-Key": {rand.Text()},
	}
	for pause := range 5 {
		time.Sleep(time.Duration(pause) * time.Second)
		var retry bool
		if id, retry, err = post("/v1/topics/"+topic+"/messages", header, value); !retry {
			break
		}
	}
	return id, err
}

func post(path string, header http.Header, body []byte) (id string, retry bool, err error) {
	request, err := http.NewRequest("POST", outrider+path, bytes.NewReader(body))
	if err != nil {
		return "", false, err
	}
	request.Header = header
	response, err := client.Do(request)
	if err != nil {
		return "", true, err
	}
	defer response.Body.Close()
	if response.StatusCode >= 300 {
		problem, _ := io.ReadAll(response.Body)
		return "", response.StatusCode >= 500, fmt.Errorf("cannot publish: %s", problem)
	}
	var answer struct{ ID string }
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer.ID, err != nil, err
}

func main() {
	id, err := publish("orders", "order-17", []byte(`{"total": 19.99}`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("published", id)
}
