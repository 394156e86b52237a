//! What only a ConnectX has besides queues: XRC domains, device memory, prefetching and a clock.

use rdmasim_model::{Access, NicId, Sge, XrcDomain};
use rustix::io::Errno;

use super::Nics;
use super::denial::{Answer, Denial, invalid};
use super::handles::Object;
use crate::abi::wire;
use crate::event::Call;
use crate::kernel::Kernel;

#[derive(Clone, Copy)]
pub struct Xrcd {
    pub domain: XrcDomain,
    /// The NIC, and the device and inode of the file by which it is shared.
    name: (NicId, u64, u64),
}

impl Nics {
    /// XRC-2.
    pub(super) fn open_xrcd(&mut self, call: &Call) -> Answer {
        let [context, device, inode, ..] = call.args;
        let (name, flags) = ((self.nic_of(call)?, device, inode), call.int(3));
        let shared = self.handles(call.host).objects().find_map(|object| match object {
            Object::Xrcd(open) if inode != 0 && open.name == name => Some(open.domain),
            _ => None,
        });
        let domain = match shared {
            Some(_) if flags & libc::O_EXCL != 0 => {
                return Err(invalid("the file has an XRC domain"));
            }
            Some(domain) => domain,
            None if inode != 0 && flags & libc::O_CREAT == 0 => {
                return Err(Denial::Refused(Errno::AGAIN, "the file has no XRC domain".into()));
            }
            None => {
                self.xrc_domains += 1;
                XrcDomain(self.xrc_domains)
            }
        };
        self.host(call.host).handles.add_beside(context, Object::Xrcd(Xrcd { domain, name }))
    }

    pub(super) fn alloc_dm(&mut self, call: &Call) -> Answer {
        const BLOCK: u64 = 64;
        let (nic, length) = (self.nic_of(call)?, call.args[1]);
        let taken = self.handles(call.host).objects().filter_map(|object| match object {
            Object::DeviceMemory((on, length)) if on == nic => Some(length.next_multiple_of(BLOCK)),
            _ => None,
        });
        let free = wire::DEVICE_MEMORY_BYTES - taken.sum::<u64>();
        if length > free {
            return Err(Denial::Refused(Errno::NOMEM, format!("the NIC has {free} bytes free")));
        }
        self.host(call.host).handles.add_beside(call.args[0], Object::DeviceMemory((nic, length)))
    }

    /// ODP-5. Pages that the NIC would only get if the CPU had them are left to fault.
    pub(super) fn advise_mr(&mut self, kernel: &mut Kernel<'_>, call: &Call) -> Answer {
        const WAITS: u64 = 1;
        const MOST_SGES: u64 = 1 << 12;
        let [pd, advice, flags, list, count, _] = call.args;
        let pd = self.handles(call.host).pd(pd)?;
        let (right, may_fault) = match advice {
            0 => (Access::empty(), true),
            1 => (Access::LOCAL_WRITE, true),
            2 => (Access::empty(), false),
            _ => {
                return Err(Denial::Refused(
                    Errno::OPNOTSUPP,
                    format!("there is no advice {advice}"),
                ));
            }
        };
        if flags & !WAITS != 0 || !(1..=MOST_SGES).contains(&count) {
            return Err(invalid(format!("it has {count} SGEs and the flags {flags:#x}")));
        }
        for sge in call.memory.read_array::<wire::Sge>(list, count as usize)? {
            let sge = Sge { length: if may_fault { sge.length } else { 0 }, ..sge.into() };
            self.model.prefetch(&mut kernel.env(), pd, sge, right)?;
        }
        Ok(0)
    }

    pub(super) fn read_clock(&self, kernel: &Kernel<'_>, call: &Call) -> Answer {
        self.nic_of(call)?;
        let clock = kernel.clock(call.host);
        let time = wire::DeviceTime { ticks: clock.now, epoch: clock.epoch };
        call.memory.write(call.args[1], &time)?;
        Ok(0)
    }
}
