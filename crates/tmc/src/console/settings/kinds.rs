//! Which settings of each kind of entry get a field of their own. The rest are edited as TOML.

use super::fields::Input::{Choice, Flag, List, NameIn, Number, Secret, Text};
use super::fields::{Field, Input};
use crate::console::visit::Visit;

pub const DESTINATIONS: [(&str, &str); 5] = [
    ("kafka", "Kafka"),
    ("rabbitmq", "RabbitMQ"),
    ("activemq", "ActiveMQ"),
    ("rocketmq", "RocketMQ"),
    ("webhook", "Webhook"),
];

/// `list` is the last step of the path that holds the entry, such as `routes`.
pub fn noun(v: &Visit, list: &str) -> Option<&'static str> {
    Some(match list {
        "apps" => v.t("application", "应用"),
        "streams" => v.t("stream", "流"),
        "routes" => v.t("route", "路由"),
        "groups" => v.t("group", "消费组"),
        "fences" => v.t("fence", "栅栏"),
        "databases" => v.t("database", "业务数据库"),
        "destinations" => v.t("destination", "目的地"),
        "data_sources" => v.t("data source", "数据源"),
        "operators" => v.t("operator", "运维人员"),
        _ => return None,
    })
}

/// A route or a group takes its name from its settings.
pub fn is_named(list: &str) -> bool {
    !matches!(list, "routes" | "groups")
}

pub fn connects(list: &str) -> bool {
    matches!(list, "streams" | "fences" | "databases" | "destinations" | "data_sources")
}

pub fn fields(v: &Visit, list: &str, kind: &str) -> Vec<Field> {
    let field =
        |key, input: Input, english, chinese, example| Field { key, input, label: v.t(english, chinese), example };
    let url = |example| field("url", Secret, "URL", "URL", example);
    let filters = [
        field("tags", Text, "Tags", "标签", "paid || refunded"),
        field("filter", Text, "Filter on headers", "消息头过滤条件", "region = 'eu'"),
    ];
    match (list, kind) {
        ("apps", _) => vec![
            field("owners", List, "Owners", "负责人", "payments-team"),
            field("like", Text, "Like the application", "继承自应用", ""),
            field("quota.rate", Number, "Quota: transactions a second", "配额：每秒事务数", ""),
            field("quota.backlog", Number, "Quota: unfinished transactions", "配额：未结束的事务数", ""),
            field("disabled", Flag, "Disabled", "已停用", ""),
        ],
        ("streams", _) => vec![
            field("data_source", NameIn("data_sources", "embedded"), "Data source", "数据源", ""),
            field("retention", Text, "Keep finished transactions for", "已结束事务的保留时间", "3d"),
            field("check.url", Secret, "Check-back URL", "回查地址", "https://shop.internal/tmc/check"),
            field("check.after", Text, "First check after", "首次回查延迟", "5s"),
            field("in_doubt_after", Text, "In doubt after", "转为存疑的时间", "10m"),
            field("max_transaction_time", Text, "Longest business transaction", "业务事务最长耗时", "3m"),
            field("retry.attempts", Number, "Attempts", "尝试次数", "10"),
            field("retry.backoff", Text, "First gap between attempts", "首次重试间隔", "1s"),
            field("retry.max_backoff", Text, "Longest gap", "最长重试间隔", "5m"),
        ],
        ("routes", _) => [
            field("topic", Text, "Topic", "主题", "order-paid"),
            field("destination", NameIn("destinations", "queue"), "Destination", "目的地", ""),
            field("target", Text, "Target there, if not the topic", "目标（默认同主题）", ""),
            field("name", Text, "Name that its backlog is kept under", "名称（积压按此保存）", "TOPIC/DESTINATION"),
        ]
        .into_iter()
        .chain(filters)
        .chain([
            field("confirm", Choice(&["destination", "consumer"]), "Confirmed by", "确认方", ""),
            field("retry.attempts", Number, "Attempts, if not the stream's", "尝试次数（默认同流）", ""),
        ])
        .collect(),
        ("groups", _) => [
            field("topic", Text, "Topic of the queue", "队列主题", "order-paid"),
            field("name", Text, "Name", "名称", "billing"),
        ]
        .into_iter()
        .chain(filters)
        .collect(),
        ("operators", _) => vec![field("role", Choice(&["admin", "viewer"]), "Role", "角色", "")],
        ("destinations", "kafka") => vec![
            field("brokers", List, "Brokers", "Broker 地址", "kafka-1:9092, kafka-2:9092"),
            field("tls", Flag, "TLS", "TLS", ""),
            field("sasl.mechanism", Choice(&["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]), "SASL", "SASL", ""),
            field("sasl.username", Secret, "User", "用户名", ""),
            field("sasl.password", Secret, "Password", "密码", ""),
        ],
        ("destinations", "rocketmq") => vec![
            field("name_servers", List, "Name servers", "NameServer 地址", "namesrv:9876"),
            field("access_key", Secret, "Access key", "AccessKey", ""),
            field("secret_key", Secret, "Secret key", "SecretKey", ""),
        ],
        ("destinations", "rabbitmq") => vec![url("amqp://user:password@host:5672/vhost")],
        ("destinations", "activemq") => vec![url("stomp://user:password@host:61613")],
        ("destinations", _) => vec![url("https://warehouse.internal/orders")],
        _ => vec![url("postgres://user:password@host/database")],
    }
}
