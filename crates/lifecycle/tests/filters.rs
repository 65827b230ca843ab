use tmc_lifecycle::{Code, Filter, FilterText, Message};

fn message() -> Message {
    let headers = [
        ("region", "eu"),
        ("amount", "250"),
        ("rate", "0.5"),
        ("vip", "True"),
        ("x-id", "9007199254740993"),
        ("a.b", "it's 猫"),
    ];
    Message {
        tag: Some("paid".into()),
        headers: headers.map(|(name, value)| (name.into(), value.into())).into(),
        ..Message::default()
    }
}

fn by_tags(tags: &str) -> Result<bool, Code> {
    Filter::parse(FilterText { tags: Some(tags.into()), expression: None })
        .map(|it| it.matches(&message()))
        .map_err(|error| error.code)
}

fn by_sql(sql: &str) -> Result<bool, Code> {
    Filter::parse(FilterText { tags: None, expression: Some(sql.into()) })
        .map(|it| it.matches(&message()))
        .map_err(|error| error.code)
}

#[test]
fn tags_are_matched_exactly() {
    assert_eq!(["paid", " refunded||paid ", "*", "Paid", "pai"].map(by_tags), [true, true, true, false, false].map(Ok));
    assert_eq!(
        ["", "paid ||", "paid | refunded", "paid || *", "paid,refunded"].map(by_tags),
        [Err(Code::InvalidFilter); 5]
    );
}

#[test]
fn expressions_that_match() {
    for sql in [
        "region = 'eu' and amount > 99",
        "amount BETWEEN 250 AND 3e2 AND rate < 1 AND rate > -1",
        "region IN ('us', 'eu') AND TAGS NOT IN ('refunded')",
        "missing IS NULL AND region IS NOT NULL",
        "missing = 1 OR vip = TRUE",
        "NOT (missing = 1 AND region = 'us')",
        "\"x-id\" = 9007199254740993 AND \"x-id\" <> 9007199254740992",
        "a.b LIKE 'it''s _' AND region LIKE '%u%' AND region NOT LIKE 'e'",
    ] {
        assert_eq!(by_sql(sql), Ok(true), "{sql}");
    }
}

#[test]
fn a_missing_header_or_a_word_for_a_number_is_unknown_and_does_not_match() {
    for sql in [
        "missing = 1",
        "missing <> 1",
        "NOT missing = 1",
        "missing NOT IN ('a')",
        "region > 1",
        "NOT region > 1",
        "Region = 'eu'",
    ] {
        assert_eq!(by_sql(sql), Ok(false), "{sql}");
    }
}

#[test]
fn what_does_not_parse_or_is_not_supported_is_refused() {
    let nested = format!("{}a = 1{}", "(".repeat(1000), ")".repeat(1000));
    for sql in [
        "",
        "region =",
        "region = 'eu' extra",
        "region",
        "amount + 1 > 2",
        "region = eu",
        "region = \"eu\"",
        "upper(region) = 'EU'",
        "a = 1; DROP TABLE x",
        &nested,
    ] {
        assert_eq!(by_sql(sql), Err(Code::InvalidFilter), "{sql}");
    }
    assert_eq!(by_sql(&"a = 1 OR ".repeat(500)), Err(Code::LimitExceeded));
}

#[test]
fn the_longest_chains_do_not_exhaust_the_stack() {
    assert_eq!(by_sql(&format!("{}vip = true", "a=1 OR ".repeat(580))), Ok(true));
    assert_eq!(by_sql(&format!("{}1 = 2", "1+".repeat(2040))), Err(Code::InvalidFilter));
}
