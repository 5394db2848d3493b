//! Info objects: ordered lists of keys and values.

use std::env;
use std::os::unix::ffi::OsStringExt;
use std::sync::Mutex;

use crate::abi::*;
use crate::environment::lifecycle::running_engine;
use crate::errors::{Result, ensure, index, natural};
use crate::objects::{Slots, lock};

/// Always locked: any thread may use info objects at any time, whatever the thread level.
static INFOS: Mutex<Slots<InfoKind, Info>> = Mutex::new(Slots::new());

#[derive(Clone, Default)]
pub struct Info(Vec<(Vec<u8>, Vec<u8>)>);

impl Info {
    /// A copy of the hints that a call was given; none for `MPI_INFO_NULL`.
    pub fn hints(handle: InfoHandle) -> Result<Info> {
        if handle == INFO_NULL { Ok(Info::default()) } else { read(handle, |info| Ok(info.clone())) }
    }

    fn value(&self, key: &[u8]) -> Option<&[u8]> {
        self.0.iter().find(|(known, _)| known == key).map(|(_, value)| value.as_slice())
    }

    /// The value of a hint, without the spaces around it.
    pub fn text(&self, key: &str) -> Option<&str> {
        str::from_utf8(self.value(key.as_bytes())?).ok().map(str::trim)
    }

    pub fn keys(&self) -> impl Iterator<Item = std::borrow::Cow<'_, str>> {
        self.0.iter().map(|(key, _)| String::from_utf8_lossy(key))
    }

    pub fn set(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        let (key, value) = (key.as_ref(), value.as_ref().to_vec());
        match self.0.iter_mut().find(|(known, _)| known == key) {
            Some(entry) => entry.1 = value,
            None => self.0.push((key.to_vec(), value)),
        }
    }

    /// Takes the values that `given` has for the keys of this object, and ignores the others. The kinds of memory say
    /// what the library supports, so no hint changes them.
    pub fn update_known(&mut self, given: &Info) {
        for (key, value) in self.0.iter_mut().filter(|(key, _)| key != b"mpi_memory_alloc_kinds") {
            if let Some(new) = given.value(key) {
                *value = new.to_vec();
            }
        }
    }

    /// Gives the program a handle to this object.
    pub fn hand_out(self, handle: Out<InfoHandle>) -> Result<()> {
        handle.set(lock(&INFOS).insert(|_| self)?);
        Ok(())
    }

    /// Sets a key in an object of the program's, for the few calls that answer that way.
    pub fn annotate(handle: InfoHandle, key: &str, value: &str) {
        if let Ok(info) = lock(&INFOS).get_mut(handle) {
            info.set(key, value);
        }
    }
}

impl<K: AsRef<[u8]>, V: AsRef<[u8]>> FromIterator<(K, V)> for Info {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Info {
        Info(pairs.into_iter().map(|(key, value)| (key.as_ref().to_vec(), value.as_ref().to_vec())).collect())
    }
}

/// What `MPI_INFO_ENV` holds. Empty `arguments` stand for those of the process.
fn environment(mut arguments: Vec<Vec<u8>>, with_job: bool) -> Info {
    if arguments.is_empty() {
        arguments = env::args_os().map(OsStringExt::into_vec).collect();
    }
    let mut info = Info::default();
    if let Some((command, rest)) = arguments.split_first() {
        info.set("command", command);
        if !rest.is_empty() {
            info.set("argv", rest.join(&b' '));
        }
    }
    if with_job && let Ok(engine) = running_engine() {
        info.set("maxprocs", engine.size().to_string());
        info.set("host", engine.host_of(engine.rank()));
    }
    info.set("arch", env::consts::ARCH);
    if let Ok(directory) = env::current_dir() {
        info.set("wdir", directory.into_os_string().into_vec());
    }
    info.0.iter_mut().for_each(|(_, value)| value.truncate(MAX_INFO_VAL as usize - 1));
    info
}

fn read<R>(handle: InfoHandle, action: impl FnOnce(&Info) -> Result<R>) -> Result<R> {
    if handle == INFO_ENV { action(&environment(Vec::new(), true)) } else { action(lock(&INFOS).get(handle)?) }
}

fn valid_key(key: &Text) -> Result<&[u8]> {
    let key = key.bytes()?;
    ensure((1..MAX_INFO_KEY as usize).contains(&key.len()), ERR_INFO_KEY, || {
        format!("the key has {} characters, but must have 1 to {}", key.len(), MAX_INFO_KEY - 1)
    })?;
    Ok(key)
}

/// Sets `flag` to whether the key is there, and if so hands its value to `found`.
fn look_up(handle: InfoHandle, key: Text, flag: Out<i32>, found: impl FnOnce(&[u8]) -> Result<()>) -> Result<()> {
    read(handle, |info| {
        let value = info.value(valid_key(&key)?);
        flag.set(value.is_some().into());
        value.map_or(Ok(()), found)
    })
}

pub fn info_create(info: Out<InfoHandle>) -> Result<()> {
    Info::default().hand_out(info)
}

/// It gives the same before and after `MPI_Init`, and so nothing about the job.
pub fn info_create_env(argc: i32, argv: Strings, info: Out<InfoHandle>) -> Result<()> {
    environment(argv.to_vec(natural(argc, ERR_ARG, "argc")?)?, false).hand_out(info)
}

pub fn info_dup(info: InfoHandle, copy: Out<InfoHandle>) -> Result<()> {
    read(info, |info| Ok(info.clone()))?.hand_out(copy)
}

pub fn info_free(info: Out<InfoHandle>) -> Result<()> {
    if info.get() == INFO_ENV {
        return Err(INFO_ENV.cannot_free());
    }
    lock(&INFOS).remove(info.get())?;
    info.set(INFO_NULL);
    Ok(())
}

pub fn info_set(info: InfoHandle, key: Text, value: Text) -> Result<()> {
    let (key, value) = (valid_key(&key)?, value.bytes()?);
    ensure(value.len() <= MAX_INFO_VAL as usize, ERR_INFO_VALUE, || {
        format!("the value has {} characters, but may have at most {MAX_INFO_VAL}", value.len())
    })?;
    lock(&INFOS).get_mut(info)?.set(key, value);
    Ok(())
}

pub fn info_delete(info: InfoHandle, key: Text) -> Result<()> {
    let (key, mut infos) = (valid_key(&key)?, lock(&INFOS));
    let info = infos.get_mut(info)?;
    ensure(info.value(key).is_some(), ERR_INFO_NOKEY, || format!("there is no key \"{}\"", key.escape_ascii()))?;
    info.0.retain(|(known, _)| known != key);
    Ok(())
}

pub fn info_get(info: InfoHandle, key: Text, length: i32, value: TextOut, flag: Out<i32>) -> Result<()> {
    let room = natural(length, ERR_ARG, "valuelen")? + 1;
    look_up(info, key, flag, |text| value.write(text, room).map(drop))
}

pub fn info_get_string(info: InfoHandle, key: Text, room: Out<i32>, value: TextOut, flag: Out<i32>) -> Result<()> {
    look_up(info, key, flag, |text| {
        value.write(text, natural(room.get(), ERR_ARG, "buflen")?)?;
        room.set(text.len() as i32 + 1);
        Ok(())
    })
}

pub fn info_get_valuelen(info: InfoHandle, key: Text, length: Out<i32>, flag: Out<i32>) -> Result<()> {
    look_up(info, key, flag, |text| {
        length.set(text.len() as i32);
        Ok(())
    })
}

pub fn info_get_nkeys(info: InfoHandle, count: Out<i32>) -> Result<()> {
    count.set(read(info, |info| Ok(info.0.len() as i32))?);
    Ok(())
}

pub fn info_get_nthkey(info: InfoHandle, n: i32, key: TextOut) -> Result<()> {
    read(info, |info| key.write(&info.0[index(n, info.0.len(), ERR_ARG, "n")?].0, MAX_INFO_KEY as usize).map(drop))
}
