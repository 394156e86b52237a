//! The commands that do not block.

use std::time::Duration;

use rdmasim_model::cm::{Channel, Membership, PortSpace, Setting};
use rdmasim_model::{AsyncEventKind, QpType};
use rustix::io::Errno;

use super::abi::{self, Command};
use super::{Body, Connections, any_family, convert};
use crate::abi::wire::KernelQpAttr;
use crate::event::Call;
use crate::kernel::{Kernel, Target};
use crate::nic::denial::{Answer, Denial, invalid};
use crate::nic::faults::Exposure;

impl Command {
    pub(super) fn exposure(self) -> Exposure {
        use Command::*;
        match self {
            CreateId | ResolveAddress | ResolveRoute | Connect | Listen | Accept | Join => {
                Exposure::Failure(Errno::NOMEM)
            }
            Bind => Exposure::Failure(Errno::ADDRINUSE),
            DestroyId | Disconnect => Exposure::Teardown,
            _ => Exposure::None,
        }
    }
}

impl Connections {
    pub(super) fn obey(
        &mut self,
        kernel: &mut Kernel<'_>,
        call: &Call,
        channel: Channel,
        command: Command,
        body: &Body,
    ) -> Answer<()> {
        let cm = &mut self.cm;
        let env = &mut kernel.env();
        match command {
            Command::CreateId => {
                let abi::CreateId { context, response, space, qp_type, .. } = body.parse();
                let space = PortSpace::from_raw(space.into())
                    .ok_or_else(|| invalid(format!("{space:#x} is no port space")))?;
                let id = cm.create_id(channel, space, QpType::from_raw(qp_type.into()), context)?;
                body.respond(response, &id.number)?;
            }
            Command::DestroyId => {
                let abi::Question { response, id, .. } = body.parse();
                let fetched = cm.destroy_id(env, cm.find_id(channel, id)?)?;
                self.refresh(kernel, channel);
                body.respond(response, &fetched)?;
            }
            Command::Bind => {
                let abi::Bind { address, id, .. } = body.parse();
                cm.bind(cm.find_id(channel, id)?, convert::address(address)?)?;
            }
            Command::ResolveAddress => {
                let abi::Resolve { source, target, id, timeout_ms } = body.parse();
                let (source, target) =
                    (convert::optional_address(source)?, convert::address(target)?);
                let timeout = Duration::from_millis(timeout_ms.into());
                cm.resolve_address(env, cm.find_id(channel, id)?, source, target, timeout)?;
            }
            Command::ResolveRoute => {
                let abi::Order { id, argument: timeout_ms } = body.parse();
                let timeout = Duration::from_millis(timeout_ms.into());
                cm.resolve_route(env, cm.find_id(channel, id)?, timeout)?;
            }
            Command::QueryRoute => {
                let abi::Question { response, id, .. } = body.parse();
                let route = cm.route(cm.find_id(channel, id)?)?;
                body.respond(response, &convert::route(&route, cm.topology()))?;
            }
            Command::Query => {
                let abi::Question { response, id, argument: option } = body.parse();
                let route = convert::route(&cm.route(cm.find_id(channel, id)?)?, cm.topology());
                body.respond(response, &any_family::part_of(&route, option)?[..])?;
            }
            Command::Connect => {
                let abi::Connect { params, id } = body.parse();
                cm.connect(env, cm.find_id(channel, id)?, params.into())?;
            }
            Command::Listen => {
                let abi::Order { id, argument: backlog } = body.parse();
                cm.listen(cm.find_id(channel, id)?, backlog)?;
            }
            Command::Accept => {
                let abi::Accept { context, params, id, .. } = body.parse();
                let id = cm.find_id(channel, id)?;
                // The active side sends this command too, with no parameters.
                match params.valid {
                    0 => cm.establish(env, id)?,
                    _ => cm.accept(env, id, params.into(), context)?,
                }
            }
            Command::Reject => {
                let abi::Reject { id, length, reason, private_data, .. } = body.parse();
                let private_data = private_data[..length.into()].to_vec();
                cm.reject(env, cm.find_id(channel, id)?, private_data, reason)?;
            }
            Command::Disconnect => cm.disconnect(env, cm.find_id(channel, body.parse())?)?,
            Command::InitQpAttr => {
                let abi::Question { response, id, argument: state } = body.parse();
                let attributes = cm.qp_attributes(cm.find_id(channel, id)?, state)?;
                body.respond(response, &KernelQpAttr::from(attributes))?;
            }
            Command::SetOption => {
                let option: abi::SetOption = body.parse();
                cm.set_option(cm.find_id(channel, option.id)?, setting(call, option)?)?;
            }
            Command::Notify => {
                let abi::Order { id, argument: event } = body.parse();
                if event != AsyncEventKind::CommunicationEstablished as u32 {
                    return Err(invalid("only IBV_EVENT_COMM_EST can be passed on"));
                }
                match cm.notify_established(cm.find_id(channel, id)?).map_err(Denial::from) {
                    // The handshake usually wins, and callers expect that.
                    Err(Denial::Refused(Errno::ISCONN, _)) => return Err(Errno::ISCONN.into()),
                    other => other?,
                }
            }
            Command::Join => {
                let abi::Join { response, context, address, id } = body.parse();
                let group = convert::address(address)?.ip();
                body.respond(response, &cm.join(env, cm.find_id(channel, id)?, group, context)?.0)?;
            }
            Command::Leave => {
                let abi::Question { response, id, .. } = body.parse();
                let fetched = cm.leave(channel, Membership(id))?;
                self.refresh(kernel, channel);
                body.respond(response, &fetched)?;
            }
            Command::MigrateId => self.migrate(kernel, call, channel, body)?,
            // Told this, librdmacm keeps to the commands for IP addresses.
            Command::BindAnyFamily | Command::ResolveAnyFamily | Command::JoinAnyFamily => {
                return Err(Denial::Quiet(Errno::AFNOSUPPORT));
            }
            Command::ResolveService | Command::WriteEvent => {
                return Err(Denial::Unsupported(command.name().into()));
            }
            Command::GetEvent => unreachable!("it may block, so the caller serves it"),
        }
        Ok(())
    }

    fn migrate(
        &mut self,
        kernel: &mut Kernel<'_>,
        call: &Call,
        to: Channel,
        body: &Body,
    ) -> Answer<()> {
        let abi::Question { response, id, argument: fd } = body.parse();
        let from = match kernel.file(call, fd as i32)?.target {
            Target::Simulated(descriptor, _) => self.channels.get(&descriptor).copied(),
            _ => None,
        };
        let from = from.ok_or_else(|| invalid(format!("descriptor {fd} is no event channel")))?;
        let fetched = self.cm.migrate_id(self.cm.find_id(from, id)?, to)?;
        self.refresh(kernel, from);
        body.respond(response, &fetched)
    }
}

fn setting(call: &Call, option: abi::SetOption) -> Answer<Setting> {
    const LEVEL_ID: u32 = 0;
    const LEVEL_IB: u32 = 1;
    let abi::SetOption { value, level, name, length, .. } = option;
    let sized = |size| match length == size {
        true => Ok(value),
        false => Err(invalid(format!("the option takes {size} bytes, not {length}"))),
    };
    let byte = || Answer::Ok(call.memory.read::<u8>(sized(1)?)?);
    let flag = || Answer::Ok(call.memory.read::<i32>(sized(4)?)? != 0);
    Ok(match (level, name) {
        (LEVEL_ID, 0) => Setting::TypeOfService(byte()?),
        (LEVEL_ID, 1) => Setting::ReuseAddress(flag()?),
        (LEVEL_ID, 2) => Setting::OneFamily(flag()?),
        (LEVEL_ID, 3) => Setting::AckTimeout(byte()?),
        (LEVEL_IB, 1) => return Err(Denial::Unsupported("RDMA_OPTION_IB_PATH".into())),
        _ => {
            return Err(Denial::Refused(
                Errno::NOSYS,
                format!("level {level} has no option {name}"),
            ));
        }
    })
}
