//! Default hints, from the file that `ROMIO_HINTS` names. Each of its lines is a key and a value, or a `#` comment.

use std::sync::OnceLock;
use std::{env, fs};

use ringmesh_engine::Engine;

type Pairs = Vec<(String, String)>;

/// The file is read once.
pub fn value(engine: &Engine, key: &str) -> Option<String> {
    static PAIRS: OnceLock<Pairs> = OnceLock::new();
    let pairs = PAIRS.get_or_init(|| {
        let Some(path) = env::var_os("ROMIO_HINTS").filter(|path| !path.is_empty()) else { return Vec::new() };
        let complain = |fault: String| engine.warn(&fault, &format!("ROMIO_HINTS={}: {fault}", path.display()));
        let bytes = fs::read(&path).inspect_err(|cause| complain(format!("the file is ignored: {cause}")));
        parse(&String::from_utf8_lossy(&bytes.unwrap_or_default()), complain)
    });
    pairs.iter().find(|(known, _)| known == key).map(|(_, value)| value.clone())
}

fn parse(text: &str, mut complain: impl FnMut(String)) -> Pairs {
    let mut pairs = Vec::new();
    for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        match Vec::from_iter(line.split_whitespace().take_while(|word| !word.starts_with('#')))[..] {
            [] => {}
            [key, value] => pairs.push((key.to_owned(), value.to_owned())),
            _ => complain(format!("line {number} is ignored: it must be a key and a value, with a space between")),
        }
    }
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_are_skipped_and_bad_lines_are_named() {
        let mut faults = Vec::new();
        let pairs = parse("\u{feff}cb_nodes\t2 # two\r\n\n# none\ncb_nodes=3\n a b\na b c", |fault| faults.push(fault));
        assert_eq!(pairs, [("cb_nodes".into(), "2".into()), ("a".into(), "b".into())]);
        assert!(matches!(&faults[..], [first, second] if first.starts_with("line 4") && second.starts_with("line 6")));
    }
}
