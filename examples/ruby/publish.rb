# Publishes an order.
require "erb"
require "json"
require "net/http"
require "securerandom"

OUTRIDER = ENV.fetch("OUTRIDER_URL", "http://127.0.0.1:7600")

# Returns the message's id. The Idempotency-Key makes the retries safe.
def publish(topic, key, value)
  headers = {
    "Content-Type" => "application/json",
    "Outrider-Key" => ERB::Util.url_encode(key),
    "Idempotency-Key" => SecureRandom.uuid
  }
  problem = nil
  5.times do |pause|
    sleep pause
    response = Net::HTTP.post(URI("#{OUTRIDER}/v1/topics/#{topic}/messages"), value.to_json, headers)
    return JSON.parse(response.body)["id"] if response.is_a?(Net::HTTPSuccess)

    problem = response.body
    break if response.is_a?(Net::HTTPClientError)
  rescue SystemCallError, IOError, Timeout::Error => e
    problem = e.message
  end
  raise "cannot publish: #{problem}"
end

puts "published #{publish("orders", "order-17", { total: 19.99 })}"
