package main

import (
	"context"
	"maps"
	"net/url"
	"strings"

	rocketmq "github.com/apache/rocketmq-clients/golang/v5"
	"github.com/apache/rocketmq-clients/golang/v5/credentials"
)

type grpc struct {
	producer rocketmq.Producer
}

func config(command url.Values) *rocketmq.Config {
	account := &credentials.SessionCredentials{AccessKey: command.Get("access"), AccessSecret: command.Get("secret")}
	return &rocketmq.Config{Endpoint: address, ConsumerGroup: command.Get("group"), Credentials: account}
}

func (g *grpc) produce(command url.Values) (err error) {
	checker := &rocketmq.TransactionChecker{Check: func(message *rocketmq.MessageView) rocketmq.TransactionResolution {
		switch check(message.GetBody()) {
		case "commit":
			return rocketmq.COMMIT
		case "rollback":
			return rocketmq.ROLLBACK
		}
		return rocketmq.UNKNOWN
	}}
	g.producer, err = rocketmq.NewProducer(config(command), rocketmq.WithTransactionChecker(checker),
		rocketmq.WithTopics(command.Get("topic")))
	if err != nil {
		return err
	}
	return g.producer.Start()
}

func (g *grpc) send(command url.Values) error {
	message := &rocketmq.Message{Topic: command.Get("topic"), Body: body(command)}
	message.SetTag(command.Get("tag"))
	message.SetKeys(strings.Fields(command.Get("keys"))...)
	eachProperty(command, message.AddProperty)
	transaction := g.producer.BeginTransaction()
	if _, err := g.producer.SendWithTransaction(context.Background(), message, transaction); err != nil {
		return err
	}
	switch command.Get("end") {
	case "commit":
		return transaction.Commit()
	case "rollback":
		return transaction.RollBack()
	}
	return nil
}

func (g *grpc) consume(command url.Values) error {
	listener := &rocketmq.FuncMessageListener{Consume: func(message *rocketmq.MessageView) rocketmq.ConsumerResult {
		properties := map[string]string{"TAGS": *message.GetTag(), "KEYS": strings.Join(message.GetKeys(), " ")}
		maps.Copy(properties, message.GetProperties())
		if take(message.GetBody(), message.GetDeliveryAttempt(), properties) {
			return rocketmq.SUCCESS
		}
		return rocketmq.FAILURE
	}}
	topics := map[string]*rocketmq.FilterExpression{command.Get("topic"): rocketmq.SUB_ALL}
	reader, err := rocketmq.NewPushConsumer(config(command), rocketmq.WithPushSubscriptionExpressions(topics),
		rocketmq.WithPushMessageListener(listener), rocketmq.WithPushAwaitDuration(patience))
	if err != nil {
		return err
	}
	return reader.Start()
}
