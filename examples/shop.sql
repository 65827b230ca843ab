CREATE TABLE payments (name text PRIMARY KEY);
