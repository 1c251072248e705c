-- An order and its message, in one transaction. First create the outbox:
--   outrider outbox schema --dialect mysql | mariadb shop
CREATE TABLE IF NOT EXISTS orders (id VARCHAR(40) PRIMARY KEY, total DECIMAL(10, 2) NOT NULL);

BEGIN;
INSERT INTO orders (id, total) VALUES ('o-17', 19.99);
INSERT INTO outbox (topic, message_key, payload, headers)
SELECT 'orders', id, JSON_OBJECT('id', id, 'total', total), '{"content-type": "application/json"}'
FROM orders WHERE id = 'o-17';
COMMIT;
