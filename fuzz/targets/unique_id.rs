//! Any bytes as an id, as they are and with a header and checksum that let them reach the list of addresses.
#![no_main]

use ringmesh_bootstrap::UniqueId;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(id) = UniqueId::from_bytes(bytes) {
        assert_eq!(id.to_bytes(), bytes);
    }
    let mut forged = UniqueId::random().unwrap().to_bytes();
    let (body, checksum) = forged.split_at_mut(124);
    body[32..].iter_mut().zip(bytes).for_each(|(to, from)| *to = *from);
    checksum.copy_from_slice(&blake3::hash(body).as_bytes()[..4]);
    let id = UniqueId::from_bytes(&forged).unwrap();
    assert!(format!("{id:?}").contains("addresses"));
    assert_eq!(UniqueId::try_from(String::from(id)).unwrap(), id);
});
