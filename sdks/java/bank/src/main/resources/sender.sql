CREATE TABLE accounts (id int PRIMARY KEY, balance bigint NOT NULL CHECK (balance >= 0));
CREATE TABLE orders (
    id int PRIMARY KEY,
    source int NOT NULL REFERENCES accounts (id),
    target int NOT NULL,
    amount bigint NOT NULL CHECK (amount > 0),
    state varchar(8) NOT NULL DEFAULT 'open'
);
CREATE INDEX orders_by_state ON orders (state, id);
