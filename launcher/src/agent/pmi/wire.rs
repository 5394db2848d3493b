//! The two encodings of PMI. Version 1 is lines of `key=value` words. Version 2 is a length of six characters, and then
//! `key=value;` fields, in which a semicolon is doubled.

/// A client never needs more for one command.
const LONGEST_COMMAND: usize = 1 << 20;
const LENGTH_FIELD: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Version {
    One,
    Two,
}

/// The fields of one command.
#[derive(Debug, PartialEq)]
pub(super) struct Command(Vec<(String, String)>);

#[derive(Debug, PartialEq)]
pub(super) struct Malformed;

impl Command {
    /// Removes the first command from `bytes`, if all of it is there. Its encoding shows from its first byte.
    pub(super) fn take(bytes: &mut Vec<u8>) -> Result<Option<(Version, Command)>, Malformed> {
        let (version, body, end) = match bytes.first() {
            None => return Ok(None),
            Some(b' ' | b'0'..=b'9') => {
                let Some(length) = bytes.get(..LENGTH_FIELD) else { return Ok(None) };
                let length: usize = String::from_utf8_lossy(length).trim().parse().map_err(|_| Malformed)?;
                (Version::Two, bytes.get(LENGTH_FIELD..LENGTH_FIELD + length), LENGTH_FIELD + length)
            }
            Some(_) => match bytes.iter().position(|&byte| byte == b'\n') {
                Some(end) => (Version::One, bytes.get(..end), end + 1),
                None if bytes.len() > LONGEST_COMMAND => return Err(Malformed),
                None => return Ok(None),
            },
        };
        let Some(text) = body.map(String::from_utf8_lossy) else { return Ok(None) };
        let fields = if version == Version::One { words(&text) } else { fields(&text) };
        let pairs = fields.iter().map(|field| field.split_once('=').unwrap_or((field, "")));
        let command = Command(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect());
        bytes.drain(..end);
        Ok(Some((version, command)))
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|(known, _)| known == key).map(|(_, value)| value.as_str())
    }
}

/// A value or a message runs to the end of its line.
fn words(line: &str) -> Vec<String> {
    let tail = [" value=", " message=", " error_msg="].iter().filter_map(|key| line.find(key)).min();
    let (head, tail) = line.split_at(tail.unwrap_or(line.len()));
    head.split(' ').chain([tail.trim_start()]).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

fn fields(text: &str) -> Vec<String> {
    let (mut fields, mut field, mut letters) = (Vec::new(), String::new(), text.chars().peekable());
    while let Some(letter) = letters.next() {
        match letter == ';' && letters.next_if_eq(&';').is_none() {
            true => fields.push(std::mem::take(&mut field)),
            false => field.push(letter),
        }
    }
    fields
}

pub(super) fn encode(version: Version, name: &str, fields: &[(&str, &str)]) -> Vec<u8> {
    let fields = [("cmd", name)].into_iter().chain(fields.iter().copied());
    match version {
        Version::One => Vec::from_iter(fields.map(|(key, value)| format!("{key}={value}"))).join(" ") + "\n",
        Version::Two => {
            let body: String = fields.map(|(key, value)| format!("{key}={};", value.replace(';', ";;"))).collect();
            format!("{:<LENGTH_FIELD$}{body}", body.len())
        }
    }
    .into_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_survive_either_encoding_in_any_split() {
        for version in [Version::One, Version::Two] {
            let encoded = encode(version, "put", &[("key", "a=b"), ("value", "x; y;")]).repeat(2);
            let (mut bytes, mut values) = (Vec::new(), Vec::new());
            for byte in encoded {
                bytes.push(byte);
                if let Some((seen, command)) = Command::take(&mut bytes).unwrap() {
                    assert_eq!((seen, command.get("cmd"), command.get("key")), (version, Some("put"), Some("a=b")));
                    values.push(command.get("value").unwrap().to_owned());
                }
            }
            assert_eq!(values, ["x; y;"; 2]);
        }
        assert_eq!(Command::take(&mut b"12x   cmd=put;".to_vec()), Err(Malformed));
    }
}
