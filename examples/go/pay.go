// Pay records a payment and announces it: go run . NAME
package main

import (
	"context"
	"database/sql"
	"log"
	"os"

	_ "github.com/lib/pq"
)

func pay(ctx context.Context, db *sql.DB, name string) error {
	messages := []Message{{Topic: "paid", Body: map[string]string{"name": name}}}
	return Fenced(ctx, db, messages, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO payments (name) VALUES ($1)", name)
		return err
	})
}

func main() {
	url := os.Getenv("DATABASE_URL")
	if len(os.Args) != 2 || url == "" {
		log.Fatal("usage: DATABASE_URL=postgres://... pay NAME")
	}
	db, err := sql.Open("postgres", url)
	if err == nil {
		err = pay(context.Background(), db, os.Args[1])
	}
	if err != nil {
		log.Fatal(err)
	}
}
