//! No request makes the target of a window panic, write outside the window, or act on what it refuses.
#![no_main]

libfuzzer_sys::fuzz_target!(|script: &[u8]| {
    ringmesh_engine::window::replay_frames(script);
});
