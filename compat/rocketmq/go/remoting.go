package main

import (
	"context"
	"net/url"
	"strings"

	rocketmq "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

type remoting struct {
	producer rocketmq.TransactionProducer
	outcome  string
}

func state(outcome string) primitive.LocalTransactionState {
	switch outcome {
	case "commit":
		return primitive.CommitMessageState
	case "rollback":
		return primitive.RollbackMessageState
	}
	return primitive.UnknowState
}

func account(command url.Values) primitive.Credentials {
	return primitive.Credentials{AccessKey: command.Get("access"), SecretKey: command.Get("secret")}
}

func (r *remoting) ExecuteLocalTransaction(*primitive.Message) primitive.LocalTransactionState {
	return state(r.outcome)
}

func (r *remoting) CheckLocalTransaction(message *primitive.MessageExt) primitive.LocalTransactionState {
	return state(check(message.Body))
}

func (r *remoting) produce(command url.Values) (err error) {
	r.producer, err = rocketmq.NewTransactionProducer(r, producer.WithNameServer(strings.Split(address, ";")),
		producer.WithGroupName(command.Get("group")), producer.WithInstanceName("producer"),
		producer.WithCredentials(account(command)), producer.WithSendMsgTimeout(patience))
	if err != nil {
		return err
	}
	return r.producer.Start()
}

func (r *remoting) send(command url.Values) error {
	message := primitive.NewMessage(command.Get("topic"), body(command))
	message.WithTag(command.Get("tag")).WithKeys(strings.Fields(command.Get("keys")))
	eachProperty(command, message.WithProperty)
	r.outcome = command.Get("end")
	_, err := r.producer.SendMessageInTransaction(context.Background(), message)
	return err
}

func (r *remoting) consume(command url.Values) error {
	reader, err := rocketmq.NewPushConsumer(consumer.WithNameServer(strings.Split(address, ";")),
		consumer.WithGroupName(command.Get("group")), consumer.WithInstance("consumer"),
		consumer.WithCredentials(account(command)))
	if err != nil {
		return err
	}
	listener := func(_ context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		if take(messages[0].Body, messages[0].ReconsumeTimes+1, messages[0].GetProperties()) {
			return consumer.ConsumeSuccess, nil
		}
		return consumer.ConsumeRetryLater, nil
	}
	if err := reader.Subscribe(command.Get("topic"), consumer.MessageSelector{}, listener); err != nil {
		return err
	}
	return reader.Start()
}
