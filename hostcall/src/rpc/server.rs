//! Finds the calls that wait, and drives each a turn further.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::{boxed::Box, rc::Rc, vec::Vec};
use core::sync::atomic::AtomicU32;
use core::task::{Context, Poll, Waker};
use core::{cell::RefCell, fmt, pin::Pin};

use super::port::{Channel, Port};
use super::{Layout, opcode, process_calls, stdio_calls, test_calls};
use crate::{Error, Host, Status, memory};

/// How many bytes all the calls under way may hold between them, unless set otherwise.
pub const DEFAULT_DATA_LIMIT: usize = 1 << 30;

/// What a [`DeviceHeap`] must align to. The device's `free` knows the host's blocks by it.
pub const HEAP_ALIGNMENT: u64 = 2 << 20;

/// The memory behind the device's `malloc`.
pub trait DeviceHeap {
    /// The device address of `bytes` new bytes on a multiple of [`HEAP_ALIGNMENT`], usable by the
    /// running kernel; `None` if memory is short. `bytes` comes from the device, and is not zero.
    fn allocate(&mut self, bytes: u64) -> Option<u64>;
    /// Releases a block. The server passes only addresses from `allocate`, each once.
    fn free(&mut self, address: u64);
}

/// What the built-in calls work on.
pub(super) struct Services<'m> {
    pub(super) host: RefCell<Host>,
    pub(super) heap: RefCell<Option<Box<dyn DeviceHeap + 'm>>>,
    pub(super) allocated: RefCell<BTreeSet<u64>>,
}

type Call<'m> = Pin<Box<dyn Future<Output = Result<(), Error>> + 'm>>;
type Handler<'m> = Box<dyn FnMut(Port<'m>) -> Call<'m> + 'm>;

/// Serves the calls of one program. Make it on the thread that will poll it.
pub struct Server<'m> {
    channel: Rc<Channel<'m>>,
    services: Rc<Services<'m>>,
    handlers: BTreeMap<u32, Handler<'m>>,
    /// The call under way on each port.
    calls: Vec<Option<Call<'m>>>,
    failure: Option<Error>,
}

impl<'m> Server<'m> {
    /// Zeroes the shared `block` and serves it. The block must be coherent between the host and a
    /// running kernel. Until [`set_heap`](Self::set_heap), the device's `malloc` fails.
    ///
    /// # Errors
    ///
    /// [`Error::BlockTooSmall`] if `block` has fewer than [`Layout::dwords`].
    pub fn new(layout: Layout, block: &'m [AtomicU32], host: Host) -> Result<Self, Error> {
        let words = memory::claim(block, layout.dwords())?;
        let services =
            Services { host: host.into(), heap: None.into(), allocated: RefCell::default() };
        Ok(Self {
            channel: Rc::new(Channel::new(layout, words, DEFAULT_DATA_LIMIT)),
            services: Rc::new(services),
            handlers: BTreeMap::new(),
            calls: (0..layout.ports).map(|_| None).collect(),
            failure: None,
        })
    }

    /// Gives the device's `malloc` its memory. Blocks still in use at the end are not freed.
    pub fn set_heap(&mut self, heap: impl DeviceHeap + 'm) {
        self.services.heap.replace(Some(Box::new(heap)));
        self.services.allocated.borrow_mut().clear();
    }

    /// Changes the limit from [`DEFAULT_DATA_LIMIT`]. It also bounds the text of one `printf`.
    pub fn set_data_limit(&mut self, bytes: usize) {
        self.channel.data_limit.set(bytes);
    }

    /// Serves `opcode` with `handler`, in place of any built-in call of that number.
    ///
    /// The handler's future is polled at each [`poll`](Self::poll), with a waker that does nothing.
    ///
    /// ```
    /// # use kfd_hostcall::{Host, fs::MemFs, rpc::{Layout, Protocol, Server}};
    /// # let layout = Layout::new(Protocol::Llvm22, 1, 32)?;
    /// # let block: Vec<_> = (0..layout.dwords()).map(|_| 0.into()).collect();
    /// # let mut server = Server::new(layout, &block, Host::new(MemFs::new(0)))?;
    /// server.register(0x6d00_0001, |mut port| async move {
    ///     let texts = port.receive_blobs().await?;
    ///     port.send(texts.iter().map(|text| [text.len() as u64])).await;
    ///     Ok(())
    /// });
    /// # Ok::<(), kfd_hostcall::Error>(())
    /// ```
    pub fn register<F>(&mut self, opcode: u32, mut handler: impl FnMut(Port<'m>) -> F + 'm)
    where
        F: Future<Output = Result<(), Error>> + 'm,
    {
        self.handlers.insert(opcode, Box::new(move |port| Box::pin(handler(port))));
    }

    /// Does what can be done on every port without waiting for the device.
    ///
    /// A wave does not wait for its last packet to be read, so poll once more after a kernel ends.
    ///
    /// # Errors
    ///
    /// If the device breaks the protocol or asks for something forbidden. Nothing is served after
    /// that, or after [`Status::Ended`]: every later poll gives the same answer.
    pub fn poll(&mut self) -> Result<Status, Error> {
        for index in 0..self.calls.len() {
            if self.calls[index].is_none() && !self.channel.is_our_turn(index) {
                continue;
            }
            if self.failure.is_some() || self.services.host.borrow().exit.is_some() {
                break;
            }
            self.failure = self.advance(index).err();
        }
        match &self.failure {
            Some(error) => Err(error.clone()),
            None => Ok(self.services.host.borrow().status(self.channel.worked.take())),
        }
    }

    fn advance(&mut self, index: usize) -> Result<(), Error> {
        let mut call = match self.calls[index].take() {
            Some(call) => call,
            None => {
                let port = Port::accept(self.channel.clone(), index)?;
                match self.handlers.get_mut(&port.opcode()) {
                    Some(handler) => handler(port),
                    None => Box::pin(serve_libc(port, self.services.clone())),
                }
            }
        };
        match call.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(result) => result,
            Poll::Pending => {
                self.calls[index] = Some(call);
                Ok(())
            }
        }
    }
}

async fn serve_libc(mut port: Port<'_>, services: Rc<Services<'_>>) -> Result<(), Error> {
    use opcode::*;
    let (port, host) = (&mut port, &services.host);
    match port.opcode() {
        NOOP => drop(port.receive().await),
        EXIT | ABORT => process_calls::end(port, host).await,
        MALLOC => process_calls::malloc(port, &services).await,
        FREE => process_calls::free(port, &services).await?,
        SYSTEM => process_calls::system(port, host).await?,
        CALL_FUNCTION => process_calls::refuse_function(port).await?,
        WRITE_STDOUT..=PUTS => stdio_calls::write(port, host).await?,
        READ => stdio_calls::read(port, host).await?,
        FGETS => stdio_calls::fgets(port, host).await?,
        FOPEN => stdio_calls::fopen(port, host).await?,
        FCLOSE | FEOF..=UNGETC => stdio_calls::control(port, host).await?,
        PRINTF_STDOUT..=PACKED_PRINTF_STREAM => stdio_calls::printf(port, host).await?,
        REMOVE => stdio_calls::remove(port, host).await?,
        RENAME => stdio_calls::rename(port, host).await?,
        TEST_INCREMENT => port.answer(|packet| packet[0].wrapping_add(1)).await,
        TEST_INTERFACE => test_calls::interface(port).await,
        TEST_STREAM => test_calls::echo(port).await?,
        opcode => return Err(Error::UnknownOpcode { opcode }),
    }
    Ok(())
}

impl fmt::Debug for Server<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("ports", &self.calls.len())
            .field("calls_under_way", &self.calls.iter().flatten().count())
            .finish_non_exhaustive()
    }
}
