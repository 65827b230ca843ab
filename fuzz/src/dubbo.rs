use tmc_dubbo::classic::{Call, HEADER_BYTES, Header, Reply};
use tmc_dubbo::hessian::{Reader, Value, Writer};
use tmc_dubbo::{Provider, triple};

/// Hessian by itself, in a classic frame and in Triple's envelope, and a provider's URL.
pub fn dubbo(input: &[u8]) {
    let mut values = Vec::from_iter(Reader::new(input).value());
    values.extend(triple::unwrap(input).into_iter().flatten());
    if let Ok(Some(header)) = Header::read(input) {
        let body = &input[HEADER_BYTES..];
        values.extend(Call::read(&header, body).into_iter().flat_map(|call| call.arguments));
        if let Ok(Reply::Returned(value) | Reply::Threw(value)) = Reply::read(&header, body) {
            values.push(value);
        }
    }
    values.iter().for_each(survives_writing);
    if let Some(provider) = Provider::from_node_name(&String::from_utf8_lossy(input)) {
        assert!(!provider.node_name().contains('/'));
    }
}

/// Bytes are compared, since NaN differs from itself.
fn survives_writing(value: &Value) {
    let written = Writer::bytes_of(value);
    let mut reader = Reader::new(&written);
    assert_eq!(Writer::bytes_of(&reader.value().unwrap()), written);
    assert!(reader.is_at_end());
}
