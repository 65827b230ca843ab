package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"time"
)

const stream, fence = "orders", "shop"

// It must be the application of TMC_KEY, since a check-back looks for the fence row under that name.
var app = cmp.Or(os.Getenv("TMC_APP"), "default")

var (
	tmcURL = cmp.Or(os.Getenv("TMC_URL"), "http://127.0.0.1:7400")
	client = &http.Client{Timeout: 10 * time.Second}
)

// Message has a body that is a string, or anything that encodes as a JSON object or array.
type Message struct {
	Topic string `json:"topic"`
	Body  any    `json:"body"`
}

// Fenced runs work as one PostgreSQL transaction, and sends the messages if, and only if, that commits.
func Fenced(ctx context.Context, db *sql.DB, messages []Message, work func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	id := rand.Text()
	if err := post(ctx, "", map[string]any{"id": id, "fence": fence, "messages": messages}); err != nil {
		return err
	}
	if err = work(tx); err == nil {
		// Last, so that it also fails if an error that was ignored has aborted the transaction.
		_, err = tx.ExecContext(ctx,
			"INSERT INTO tmc_fence (app, stream, id, outcome) VALUES ($1, $2, $3, 'commit')", app, stream, id)
	}
	if err != nil {
		tx.Rollback()
		decide(ctx, id, "rollback")
		return err
	}
	if err := tx.Commit(); err != nil {
		return fmt.Errorf("COMMIT may have worked, and a check-back will settle %s: %w", id, err)
	}
	decide(ctx, id, "commit")
	return nil
}

func decide(ctx context.Context, id, decision string) {
	if err := post(context.WithoutCancel(ctx), "/"+id+"/"+decision, struct{}{}); err != nil {
		log.Printf("a check-back will settle %s: %v", id, err)
	}
}

func post(ctx context.Context, path string, body any) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	url := tmcURL + "/v1/streams/" + stream + "/transactions" + path
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	if key := os.Getenv("TMC_KEY"); key != "" {
		request.Header.Set("Authorization", "Bearer "+key)
	}
	response, err := client.Do(request)
	if err != nil {
		return fmt.Errorf("TMC did not answer: %w", err)
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("TMC answered %d: %s", response.StatusCode, reply)
	}
	return err
}
