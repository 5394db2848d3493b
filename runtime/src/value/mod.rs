//! Messages and collectives of any `serde` values.

mod collectives;
mod decode;
mod encode;
mod format;
mod numbers;

use std::any::type_name;

use ringmesh_engine::region::{readable, writable};
use ringmesh_engine::type_check::{self, SERIALIZED};
use ringmesh_engine::{self as engine, Call, SendMode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::numbers::{NumberVec, as_numbers};
use crate::nonblocking::{Operation, Started};
use crate::{Basic, Communicator, Error, ErrorKind, Request, Result, Status};

/// Messages of any type with `Serialize` and `Deserialize`.
///
/// The encoding describes itself, so every attribute of serde works, and a value that does not fit the receiver's type
/// gives [`ErrorKind::Mismatch`], as do bad bytes. The communicator stays usable. A value may be nested 256 deep; see
/// also [`with_size_limit`](Self::with_size_limit).
///
/// A `Vec` of numbers is sent as it lies in memory. As a field or an element it is copied whole.
///
/// ```
/// #[derive(serde::Serialize, serde::Deserialize, Debug, PartialEq)]
/// enum Order {
///     Render { scene: String, rows: Vec<u32> },
///     Stop,
/// }
/// # ringmesh::testing::run(2, |world| {
/// let order = Order::Render { scene: "teapot".into(), rows: vec![3, 4] };
/// if world.rank() == 0 {
///     world.send_value(&order, 1, 0)?;
/// } else {
///     assert_eq!(world.receive_value::<Order>(0, 0)?.0, order);
/// }
/// # Ok(()) });
/// ```
impl Communicator {
    /// Sends a value.
    ///
    /// MPI: `MPI_Send`.
    #[track_caller]
    pub fn send_value(&self, value: &(impl Serialize + ?Sized), to: usize, tag: u32) -> Result<()> {
        let (call, encoded) = (Call::here("send_value"), &mut Vec::new());
        let (type_tag, bytes) = match as_numbers(value) {
            Some((basic, bytes)) => (SERIALIZED | basic as u32, bytes),
            None => {
                *encoded = encode(value).map_err(|error| self.blame(call, error))?;
                (SERIALIZED, &encoded[..])
            }
        };
        // SAFETY: the send has ended when the call returns.
        self.send_buffer(call, unsafe { readable(bytes) }?.with_type_tag(type_tag), to, tag, SendMode::Standard)
    }

    /// Receives a value.
    ///
    /// MPI: `MPI_Mprobe` and `MPI_Mrecv`.
    #[track_caller]
    pub fn receive_value<T: DeserializeOwned>(
        &self,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<(T, Status)> {
        let call = Call::here("receive_value");
        let (caller, (from, tag)) = (self.caller(call), self.pattern(call, from.into(), tag.into())?);
        let (message, probed) = caller.probe_matched(from, tag)?;
        let receive = |message, bytes: &mut [u8]| {
            // SAFETY: the receive is waited for at once.
            Started::receive_matched(self, message, unsafe { writable(bytes) }?).wait(self, caller)
        };
        if let Some(mut numbers) = list_type(&probed).and_then(NumberVec::of) {
            let status = match numbers.list().zeroed(probed.sent, probed.source - self.peers().first, caller.size_limit)
            {
                Ok(bytes) => receive(message, bytes)?,
                Err(error) => return Err(self.discard(call, message, error)),
            };
            return Ok((numbers.into_inner(), status));
        }
        let (message, mut bytes) = self.room_for(call, message, &probed)?;
        let status = receive(message, &mut bytes)?;
        Ok((self.decode_message(call, &bytes, &probed)?, status))
    }

    /// Encodes a value, and starts to send it. The request gives back the encoding.
    ///
    /// MPI: `MPI_Isend`.
    #[track_caller]
    pub fn start_send_value(&self, value: &(impl Serialize + ?Sized), to: usize, tag: u32) -> Result<Request<Vec<u8>>> {
        let call = Call::here("start_send_value");
        let (to, tag) = (self.peer(call, "rank", to)?, self.tag(call, tag)?);
        Request::start(self, call, encode(value).map_err(|error| self.blame(call, error))?, |bytes| {
            // SAFETY: the request keeps the buffer.
            let data = unsafe { readable(bytes) }?.with_type_tag(SERIALIZED);
            Ok(Operation::Send { data, to, tag, mode: SendMode::Standard })
        })
    }

    /// [`receive_value`](Self::receive_value) as a future. It does nothing until it is polled, and dropping it loses
    /// no message.
    ///
    /// MPI: `MPI_Improbe` and `MPI_Imrecv`.
    #[track_caller]
    pub fn receive_value_async<T: DeserializeOwned + 'static>(
        &self,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> impl Future<Output = Result<(T, Status)>> + Send + 'static {
        let (on, call, from, tag) = (self.clone(), Call::here("receive_value_async"), from.into(), tag.into());
        async move {
            let (request, probed) = on.start_receive_vec::<u8>(call, from, tag).await?;
            let (bytes, status) = request.await?;
            Ok((on.decode_message(call, &bytes, &probed)?, status))
        }
    }

    /// Plain bytes are taken for an encoding, so that a rank can pass one on.
    fn decode_message<T: DeserializeOwned>(&self, call: Call, bytes: &[u8], probed: &engine::Status) -> Result<T> {
        if probed.type_tag != 0 && probed.type_tag & (SERIALIZED | type_check::MIXED) != SERIALIZED {
            return Err(self.blame(call, type_check::mismatch(self.comm(), probed.source, probed.type_tag, SERIALIZED)));
        }
        self.decode(bytes, list_type(probed), probed.source).map_err(|error| self.blame(call, error))
    }

    /// `source` is the sender's rank in the engine's communicator.
    fn decode<T: DeserializeOwned>(&self, bytes: &[u8], numbers: Option<Basic>, source: u32) -> Result<T> {
        decode::decode(bytes, numbers).map_err(|error| {
            let (sender, name) = (self.comm().world_ranks()[source as usize], type_name::<T>());
            Error::new(ErrorKind::Mismatch, format!("the value from rank {sender} is no {name}: {error}"))
        })
    }
}

/// The type of the numbers, if the message is a value that was sent as a bare list of them.
fn list_type(probed: &engine::Status) -> Option<Basic> {
    Basic::from_code((probed.type_tag ^ SERIALIZED).try_into().ok()?).filter(|&basic| basic != Basic::Byte)
}

fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>> {
    let refusal = |error| format!("a value of {} cannot be serialized: {error}", type_name::<T>());
    encode::encode(value).map_err(|error| Error::new(ErrorKind::InvalidArgument, refusal(error)))
}
