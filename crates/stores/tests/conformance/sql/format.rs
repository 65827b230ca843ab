//! Format 1, which every later release must read.

use super::Source;
use crate::Subject;
use crate::cases::{acquire, load, name, whole_list};
use crate::model::{Kept, Model};
use tmc_engine::store::{Key, Mark};
use tmc_lifecycle::Time;
use tmc_sql::Statement;
use tmc_stores::sql::{SqlOptions, SqlStore};

/// A birth with a mark, a version that swaps the mark and expires, a row, and a row's removal.
const BATCH: &[u8] =
    b"\x00\x07\x01\x02id\x01\x03key\x06record\x03old\x00\x00\x00\x00\x00\x00\x00\x00\x01\x01\x02\x03\x00\
    \x00\x07\x00\x03new\x01\x09\x00\x00\x00\x00\x00\x00\x00\x02\x01\x02\x03\x02\x01\xac\x02\x04\x00\
    \x01\x05\x01\x03row\x01\x06\x00";

pub async fn format_1_is_read_and_written(mut source: Source) {
    let (store, stream, mut model) = (source.open().await, name("shop", "orders"), Model::default());
    let marked = |position, item| [Mark { list: 1, position, seq: 7, item }].into();
    let kept = Kept { business_key: Some("key".into()), record: "record".into(), ..Kept::new("id") };
    model.put(7, Kept { status: "old".into(), marks: marked(2, 3), ..kept.clone() });
    model.put(7, Kept { status: "new".into(), marks: marked(300, 4), expires_from: Some(Time(9)), ..kept });
    drop(acquire(&store).await);
    let insert = "INSERT INTO tmc_shop_orders_journal (stream, part, parts_after, content) VALUES (?, ?, ?, ?)";
    for (part, content) in [(1, &BATCH[..20]), (2, &BATCH[20..])] {
        let row = Statement::new(insert).bind(stream.key() as i64).bind(part).bind(2 - part).bind(content);
        source.database.execute(row).await.unwrap();
    }

    let acquired = store.acquire(&stream).await.unwrap();
    assert_eq!(acquired.rows, [(5, "row".into())]);
    assert_eq!(load(&acquired.tenure, Key::Id("id")).await, model.transactions[&7].loaded());
    assert_eq!(acquired.tenure.scan(&[whole_list(1)]).await.unwrap(), [model.scan(&whole_list(1))]);
    source.settle().await;
    let stored = async |sql: &str| source.database.query(sql).await.unwrap().remove(0).bytes(0).unwrap();
    assert_eq!(stored("SELECT status FROM tmc_shop_orders_transactions").await, b"\x01\x01\xac\x02\x04new"[..]);
    assert_eq!(
        stored("SELECT mark FROM tmc_shop_orders_marks").await,
        b"\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\x01\x2c\0\0\0\0\0\x07\0\x04"[..]
    );
    assert_eq!(
        stored("SELECT content FROM tmc_shop_orders_parts WHERE kind = 0 AND owner = 5 AND part = 0").await,
        "row"
    );
    let hashes = format!("id_hash = {} AND key_hash = {}", 0xa561_4527_0ce6_i64, 0x2c70_e12b_7a06_i64);
    let in_view = format!("SELECT business_key FROM tmc_shop_orders WHERE state = 'prepared' AND {hashes}");
    assert_eq!(stored(&in_view).await, "key");
}

#[test]
fn table_names_follow_from_the_stream() {
    let store = SqlStore::new("postgres://nobody@127.0.0.1/nothing", SqlOptions::default()).unwrap();
    let long = "x".repeat(255);
    let streams = [name("shop", "orders"), name("shop", "Orders"), name("shop", "paid-ü"), name(&long, &long)];
    let schema = store.schema(&streams);
    let tables = schema.split_whitespace().filter(|word| word.ends_with("_transactions"));
    let mut tables = Vec::from_iter(tables);
    tables.dedup();
    assert_eq!(
        tables,
        [
            "tmc_shop_orders_transactions",
            "tmc_shop_orders_2a569cc8a5b76af6_transactions",
            "tmc_shop_paid___217c2e7d7a22336e_transactions",
            "tmc_xxxxxxxxxxx_xxxxxxxxxxxxxxxxx_64ad5edfba9ec048_transactions"
        ]
    );
    assert!(tables.iter().all(|table| table.len() <= 63));
}
