-- An order and its message, in one transaction. First create the outbox:
--   outrider outbox schema --dialect postgresql | psql shop
CREATE TABLE IF NOT EXISTS orders (id text PRIMARY KEY, total numeric NOT NULL);

BEGIN;
INSERT INTO orders (id, total) VALUES ('o-17', 19.99);
INSERT INTO outbox (topic, message_key, payload, headers)
SELECT 'orders', id, convert_to(to_json(orders)::text, 'UTF8'), '{"content-type": "application/json"}'
FROM orders WHERE id = 'o-17';
COMMIT;
