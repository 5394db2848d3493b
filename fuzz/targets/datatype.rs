//! A datatype as a window's target receives it. One that decodes must stay inside the byte range that it declares.
#![no_main]

use ringmesh_datatypes::Datatype;

const MOST_BYTES: usize = 1 << 12;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(datatype) = Datatype::decode(bytes) else { return };
    let mut encoded = Vec::new();
    datatype.encode(&mut encoded);
    let again = Datatype::decode(&encoded).unwrap();
    assert_eq!(
        (again.size(), again.extent(), again.byte_range(2)),
        (datatype.size(), datatype.extent(), datatype.byte_range(2))
    );

    let (Some(range), Some(total)) = (datatype.byte_range(2), datatype.size().checked_mul(2)) else { return };
    assert!(again.signature(2) == datatype.signature(2));
    let len = total.min(MOST_BYTES);
    for offset in [0, (total - len) / 3, total - len] {
        let mut visited = 0;
        datatype.for_each_run(offset, len, |start, run| {
            assert!(range.start <= start && start + run as isize <= range.end);
            visited += run;
            true
        });
        assert_eq!(visited, len);
    }

    // The address sanitizer watches these copies.
    if len > 0 && range.len() <= MOST_BYTES {
        let (mut memory, mut packed) = (vec![0u8; range.len()], vec![0u8; len]);
        let base = memory.as_mut_ptr().wrapping_offset(range.start.wrapping_neg());
        // SAFETY: `memory` covers the byte range of two elements, and `packed` holds at most their bytes.
        unsafe {
            datatype.pack(base, total - len, packed.as_mut_ptr(), len);
            datatype.unpack(base, total - len, packed.as_ptr(), len);
        }
    }
});
