//! Limits and odd input. `scripts/test-dubbo` checks the same codec against Java's own.

use tmc_dubbo::classic::{Call, HEADER_BYTES, Header, Reply};
use tmc_dubbo::hessian::{MAX_DEPTH, MAX_VALUES, Reader, Value, Writer};
use tmc_dubbo::{Protocol, Provider, Service, triple};

fn read(bytes: &[u8]) -> Result<Value, String> {
    Reader::new(bytes).value().map_err(|error| error.0)
}

#[track_caller]
fn assert_refused(bytes: &[u8], why: &str) {
    let error = read(bytes).map(drop).unwrap_err();
    assert!(error.contains(why), "{error}");
}

fn reference(number: usize) -> Vec<u8> {
    [vec![0x51], Writer::bytes_of(&Value::Int(number as i32))].concat()
}

#[test]
fn nesting_is_bounded_also_through_back_references() {
    let nested = |depth, core: &[u8]| [&vec![0x79; depth], core].concat();
    assert!(read(&nested(MAX_DEPTH, b"N")).is_ok());
    assert_refused(&nested(MAX_DEPTH + 1, b"N"), "nested");
    assert_refused(&nested(1_000_000, b"N"), "nested");
    let chained = |second| [vec![0x7a], nested(40, b"N"), nested(second, &reference(1))].concat();
    assert!(read(&chained(MAX_DEPTH - 41)).is_ok());
    assert_refused(&chained(MAX_DEPTH - 40), "nested");
}

#[test]
fn back_references_cost_what_copies_would() {
    let doubling = (1..40).flat_map(|level| [vec![0x7a], reference(level), reference(level)].concat());
    assert_refused(&[vec![0x57, 0x79, b'N'], doubling.collect(), vec![b'Z']].concat(), "values");
    let large = Writer::bytes_of(&Value::list(["x".repeat(1 << 20)]));
    let repeated = |times| [vec![0x57], large.clone(), reference(1).repeat(times), vec![b'Z']].concat();
    assert_eq!(read(&repeated(10)).unwrap().as_list().unwrap().len(), 11);
    assert_refused(&repeated(17), "repeat");
    assert_eq!(read(&[vec![0x79], reference(0)].concat()), Ok(Value::list([Value::Cycle])));
    assert_refused(&[vec![0x79], reference(1)].concat(), "names nothing");
}

#[test]
fn announced_sizes_are_not_believed() {
    assert_refused(b"\x58I\x7f\xff\xff\xffN", "cut short");
    assert_refused(b"\x58I\xff\xff\xff\xffN", "negative");
    assert_refused(b"C\x01aI\x7f\xff\xff\xff\x01b", "cut short");
    assert_refused(b"B\xff\xffabc", "cut short");
    assert_refused(b"S\xff\xffabc", "cut short");
    assert_refused(&[&[0x57], &vec![b'N'; MAX_VALUES][..], b"Z"].concat(), "values");
    assert_refused(&b"C\x01a\x90".repeat(1000), "classes");
    assert_refused(b"\x60", "class is not defined");
    assert_refused(b"\x71\x90N", "type is not defined");
}

#[test]
fn text_is_read_exactly_or_not_at_all() {
    assert_eq!(read(b"R\0\x01\xed\xa0\xbd\x01\xed\xb8\x80"), Ok("😀".into()));
    assert_refused(b"\x01\xed\xa0\xbd", "surrogate");
    assert_refused(b"\x01\xed\xb8\x80", "surrogate");
    assert_refused(b"R\0\x01\xed\xa0\xbd\x01a", "surrogate");
    assert_refused("\x02😀".as_bytes(), "UTF-8");
}

#[test]
fn a_call_has_as_many_arguments_as_its_descriptor_says_and_is_refused_when_cut() {
    let arguments = vec![Value::Int(1), Value::Null, "Long".into(), Value::Bool(true), Value::Null, Value::Long(2)];
    let (service, version, method) = ("a.B".into(), Some("1".into()), "m".into());
    let (parameters, attachments) = ("I[[BLjava/lang/Long;Z[La/L;J".into(), Value::map([("k", "v")]));
    let (call, mut frame) = (Call { service, version, method, parameters, arguments, attachments }, Vec::new());
    call.write(7, &mut frame);
    let (header, body) = (Header::read(&frame).unwrap().unwrap(), &frame[HEADER_BYTES..]);
    assert_eq!((header.id, header.body_bytes, header.wants_reply()), (7, body.len(), true));
    assert_eq!(Call::read(&header, body), Ok(call));
    assert!((0..body.len()).all(|length| Call::read(&header, &body[..length]).is_err()));
    assert!((0..HEADER_BYTES).all(|length| Header::read(&frame[..length]) == Ok(None)));
    assert!(Header::read(b"ls").is_err());
    assert!(Reply::read(&header, body).is_ok_and(|reply| matches!(reply, Reply::Failed(_))));
}

#[test]
fn the_values_of_an_envelope_share_the_limits() {
    let half = Value::list(vec![Value::Null; MAX_VALUES / 2]);
    assert_eq!(triple::unwrap(&triple::wrap(std::slice::from_ref(&half), &["a"])), Ok(vec![half.clone()]));
    assert!(triple::unwrap(&triple::wrap(&[half.clone(), half], &[])).unwrap_err().0.contains("values"));
    assert!(triple::unwrap(&b"\x12\x01N".repeat(256)).is_err());
    assert!(triple::unwrap(b"\x0a\x09fastjson2").unwrap_err().0.contains("only hessian2"));
}

#[test]
fn providers_match_as_in_dubbo() {
    let provider = |query: &str| Provider::from_url(&format!("tri://[::1]:50051/shop/a.B$C?{query}")).unwrap();
    let full = provider("default.group=东&token=a+b&version=2");
    assert!(Provider::from_node_name(&full.node_name()) == Some(full.clone()));
    assert_eq!((full.protocol, &*full.address, &*full.path), (Protocol::Triple, "[::1]:50051", "shop/a.B$C"));
    assert_eq!(full.parameter("token"), Some("a+b"));
    let service = |group: Option<&str>, version: Option<&str>| Service {
        interface: "a.B$C".into(),
        group: group.map(Into::into),
        version: version.map(Into::into),
    };
    assert_eq!(service(None, None).providers_node(), "a.B%24C/providers");
    assert!(service(Some("西, 东"), Some("*")).is_offered_by(&full));
    assert!(!service(None, Some("2")).is_offered_by(&full));
    assert!(!service(None, Some("2")).is_offered_by(&provider("")));
    assert!(service(None, None).is_offered_by(&provider("group=")));
    assert!(!service(None, None).is_offered_by(&provider("enabled=false")));
    assert_eq!(provider("serialization=kryo").other_serialization(), Some("kryo"));
    assert_eq!(provider("serialization=kryo&prefer.serialization=fastjson2,hessian2").other_serialization(), None);
    assert!(Provider::from_url("rest://127.0.0.1:80/a.B").is_none());
}
