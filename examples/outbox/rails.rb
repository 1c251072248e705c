# Publishing through the outbox with Active Record, on PostgreSQL or MySQL. In an application the
# three classes go to db/migrate/ and app/models/. On its own:
#
#   DATABASE_URL=postgresql://localhost/shop ruby rails.rb
require "logger"
require "active_record"

class CreateOutbox < ActiveRecord::Migration[6.1]
  def change
    create_table :outbox do |t|
      t.string :topic, null: false
      t.text :message_key
      t.binary :payload, limit: 2**24
      t.json :headers
      t.datetime :created_at, precision: 6, null: false
    end
    return unless connection.adapter_name == "PostgreSQL"

    # Wakes the relay at once. schema.rb cannot hold a trigger; without one, the relay polls.
    reversible do |direction|
      direction.down { execute "DROP FUNCTION outrider_notify CASCADE" }
      direction.up { execute <<~SQL }
        CREATE OR REPLACE FUNCTION outrider_notify() RETURNS trigger LANGUAGE plpgsql
          AS 'BEGIN NOTIFY outrider_outbox; RETURN NULL; END';
        CREATE TRIGGER outrider_notify AFTER INSERT ON outbox
          FOR EACH STATEMENT EXECUTE FUNCTION outrider_notify();
      SQL
    end
  end
end

class OutboxMessage < ActiveRecord::Base
  self.table_name = "outbox"
  attribute :headers, :json # MariaDB reports a JSON column as text.

  def self.publish(topic, key, value)
    create!(topic: topic, message_key: key, payload: value.to_json,
            headers: { "content-type" => "application/json" })
  end
end

class Order < ActiveRecord::Base
  # Not after_commit: the row must be part of the order's own transaction.
  after_save { OutboxMessage.publish(ENV.fetch("TOPIC", "orders"), id, { id: id, total: total }) }
end

if $PROGRAM_NAME == __FILE__
  ActiveRecord::Base.establish_connection(ENV.fetch("DATABASE_URL"))
  CreateOutbox.migrate(:up) unless OutboxMessage.table_exists?
  Order.connection.create_table(:orders, if_not_exists: true) { |t| t.integer :total }

  Order.create!(total: 1999)
  Order.transaction do
    Order.create!(total: 5)
    raise ActiveRecord::Rollback # Its message is never published.
  end
end
