//! The codec against Dubbo's own, both ways.

use crate::java::{Java, RELEASES};
use fastrand::Rng;
use tmc_dubbo::hessian::{Reader, Value, Writer};

/// Those that Java has too.
fn samples() -> Vec<(&'static str, Value)> {
    use Value::{Bool, Date, Double, Int, Long};
    let numbers =
        [Int(-17), Int(2048), Int(i32::MIN), Long(-9), Long(1 << 40), Double(0.0), Double(-0.25), Double(1e300)];
    let (twice, empty) = (Value::list(["twice"]), Value::Map(Default::default()));
    vec![
        ("text", "订单已支付 😀 é \0 𠮷".into()),
        ("long-text", format!("a{}{}", "😀".repeat(40_000), "中".repeat(40_000)).into()),
        ("binary", Value::Binary("0123456789".repeat(10_000).into())),
        ("numbers", Value::list(numbers)),
        ("dates", Value::list([Date(-60_000), Date(1_700_000_000_123)])),
        ("map", Value::map([("键", Bool(true)), ("😀", Bool(false))])),
        ("typed", Value::list([Value::list([Int(1)]), Value::list([Int(2)])])),
        ("shared", Value::list([empty, twice.clone(), twice])),
    ]
}

/// Sizes and numbers gather at the borders between Hessian's forms.
fn random_value(random: &mut Rng, depth: u32) -> Value {
    let number = random.choice([1, -1]).unwrap() * (1_i64 << random.u32(..63)) + random.i64(-1..=1);
    let length = random.choice([1, 16, 32, 256, 1024, 4096, 0x8000, 0x1_0000]).unwrap() + random.usize(..3) - 1;
    let length = if random.u8(..8) == 0 { length } else { length.min(33) };
    match random.u8(..if depth == 0 { 7 } else { 10 }) {
        0 => random.choice([Value::Null, Value::Bool(true), Value::Bool(false)]).unwrap(),
        1 => Value::Int(number as i32),
        2 => Value::Long(number),
        3 => Value::Double(number as f64 / random.choice([1.0, 8.0, 1000.0, 7.0]).unwrap()),
        4 => Value::Date(number % (1 << 40) * random.choice([1, 60_000]).unwrap()),
        5 => Value::Binary((0..length).map(|_| random.u8(..)).collect()),
        6 => {
            let letters = &['a', '\0', 'é', '中', '\u{ffff}', '😀'][..random.usize(1..=6)];
            String::from_iter((0..length).map(|_| random.choice(letters).unwrap())).into()
        }
        7 => Value::map([(format!("键{number}"), random_value(random, depth - 1))]),
        _ => Value::list((0..random.usize(..10)).map(|_| random_value(random, depth - 1))),
    }
}

fn read(hex: &str) -> Value {
    let bytes = const_hex::decode(hex).unwrap();
    let mut reader = Reader::new(&bytes);
    let value = reader.value().unwrap();
    assert!(reader.is_at_end());
    value
}

fn hex(value: &Value) -> String {
    const_hex::encode(Writer::bytes_of(value))
}

#[tokio::test]
async fn java_and_tmc_read_what_the_other_writes() {
    for release in RELEASES {
        let mut java = Java::start(release, &["checks.Codec"]);
        for (name, value) in samples() {
            assert!(read(&java.ask(&format!("write {name}")).await) == value, "{release} writes {name}");
            assert_eq!(java.ask(&format!("read {name} {}", hex(&value))).await, "true", "{release} reads {name}");
        }
        assert_eq!(read(&java.ask("write array").await), Value::list([Some("a"), None]));

        let message = read(&java.ask("write message").await);
        let copy = read(&java.ask(&format!("copy - {}", hex(&message))).await);
        assert_eq!((message.class_name(), message.field("key")), (Some("tmc.dubbo.KafkaMessage"), Some(&"😀".into())));
        assert_eq!(copy, message);

        let exception = read(&java.ask("write exception").await);
        assert_eq!(exception.field("cause").unwrap().field("detailMessage"), Some(&"内 😀".into()));
        assert!(!exception.field("stackTrace").unwrap().as_list().unwrap().is_empty());

        for seed in 0..1000 {
            let value = random_value(&mut Rng::with_seed(seed), 3);
            assert!(read(&java.ask(&format!("copy - {}", hex(&value))).await) == value, "{release}, seed {seed}");
        }
    }
}
