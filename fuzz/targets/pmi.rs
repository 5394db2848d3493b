//! A PMI server's reply, and the id in it.
#![no_main]

use ringmesh_bootstrap::UniqueId;
use ringmesh_bootstrap::pmi::Reply;

libfuzzer_sys::fuzz_target!(|line: &[u8]| {
    let Ok(reply) = Reply::parse(line, "get_result") else { return };
    assert_eq!(reply.field("cmd"), Some("get_result"));
    if let Some(value) = reply.field("value") {
        assert!(!value.contains(' '));
        let _ = UniqueId::try_from(value.to_owned());
    }
});
