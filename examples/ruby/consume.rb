# Pulls orders, and acks or nacks each.
require "json"
require "net/http"

OUTRIDER = ENV.fetch("OUTRIDER_URL", "http://127.0.0.1:7600")
$stdout.sync = true

def call(action, **body)
  url = URI("#{OUTRIDER}/v1/subscriptions/orders/#{action}")
  response = Net::HTTP.post(url, body.to_json, "Content-Type" => "application/json")
  raise response.body unless response.is_a?(Net::HTTPSuccess)

  JSON.parse(response.body)
end

def charge(key, order)
  total = order.fetch("total") { raise "the order has no total" }
  puts "charged #{key}: #{total}"
end

loop do
  call("pull?max=10&wait=20s")["messages"].each do |message|
    charge(message["key"], message["value"])
  rescue StandardError => e
    call("nack", receipts: [message["receipt"]], error: e.message)
  else
    call("ack", receipts: [message["receipt"]])
  end
end
