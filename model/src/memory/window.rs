//! Memory windows.

use super::{KeyOwner, Keys, offset_within};
use crate::{Access, Bind, KeyProblem, MrId, MwId, MwType, PdId, Profile, QpId, Rkey, WindowFault};

#[derive(Clone)]
pub(crate) struct Window {
    pub pd: PdId,
    pub mw_type: MwType,
    pub rkey: Rkey,
    pub binding: Option<Binding>,
}

#[derive(Clone, Copy)]
pub(crate) struct Binding {
    pub mr: MrId,
    pub access: Access,
    addr: u64,
    length: u64,
    qp: QpId,
}

impl Window {
    /// MW-2, MW-3: type 1 serves any QP of its PD, type 2 only the one that bound it.
    pub(super) fn binding_for(&self, rkey: Rkey, qp: QpId) -> Result<Binding, KeyProblem> {
        let binding = self.binding.filter(|_| rkey == self.rkey);
        let binding = binding.ok_or(KeyProblem::Unbound)?;
        if self.mw_type == MwType::Two && binding.qp != qp {
            return Err(KeyProblem::OtherQp);
        }
        Ok(binding)
    }
}

impl Binding {
    pub(super) fn region_addr(&self, addr: u64, length: u32) -> Result<u64, KeyProblem> {
        let start = if self.access.contains(Access::ZERO_BASED) { 0 } else { self.addr };
        let offset = offset_within(start, self.length, addr, length.into())?;
        Ok(self.addr.wrapping_add(offset))
    }
}

impl Keys {
    /// MW-1 to MW-3. Gives the region that the window was bound to before.
    pub fn bind(
        &mut self,
        profile: &Profile,
        (pd, qp): (PdId, QpId),
        bind: &Bind,
    ) -> Result<Option<MrId>, WindowFault> {
        let window = self.windows.find(bind.mw).ok_or(WindowFault::NoWindow)?;
        let binding = match window.mw_type {
            _ if window.pd != pd => return Err(WindowFault::OtherPd),
            MwType::Two if window.binding.is_some() => return Err(WindowFault::StillBound),
            MwType::Two if bind.length == 0 => return Err(WindowFault::Empty),
            MwType::One if bind.length == 0 => None,
            _ => Some(self.check_binding(profile, (pd, qp), bind)?),
        };
        let old = self.unbind(bind.mw);
        if let Some(window) = self.windows.find_mut(bind.mw) {
            window.rkey = Rkey(window.rkey.0 & !0xff | bind.rkey.0 & 0xff);
            window.binding = binding;
        }
        if let Some(region) = binding.and_then(|binding| self.regions.find_mut(binding.mr)) {
            region.bound_windows += 1;
        }
        Ok(old)
    }

    fn check_binding(
        &self,
        profile: &Profile,
        (pd, qp): (PdId, QpId),
        bind: &Bind,
    ) -> Result<Binding, WindowFault> {
        let Bind { addr, length, access, .. } = *bind;
        let mr = bind.mr.ok_or(WindowFault::NoRegion)?;
        let region = self.regions.find(mr).ok_or(WindowFault::NoRegion)?;
        let mut needed = Access::MW_BIND;
        if access.intersects(Access::REMOTE_WRITE | Access::REMOTE_ATOMIC) {
            needed |= Access::LOCAL_WRITE;
        }
        let inside = offset_within(region.start(), region.range.length, addr, length).is_ok();
        if region.pd != pd {
            Err(WindowFault::OtherPd)
        } else if !region.access.contains(needed) {
            Err(WindowFault::MissingRight(needed - region.access))
        } else if profile.checks_bind_range && !inside {
            Err(WindowFault::OutOfRange)
        } else {
            Ok(Binding { mr, access, addr, length, qp })
        }
    }

    /// MW-5: only a type 2 window can be invalidated, and only through the QP that bound it.
    /// Gives the region that it was bound to.
    pub fn invalidate(
        &mut self,
        (pd, qp): (PdId, QpId),
        rkey: Rkey,
    ) -> Result<Option<MrId>, WindowFault> {
        let refusal = WindowFault::CannotInvalidate(rkey);
        let Ok(KeyOwner::Window(mw)) = self.owner(rkey.0) else {
            return Err(refusal);
        };
        let window = self.windows.find(mw).ok_or(refusal)?;
        if window.mw_type != MwType::Two || window.rkey != rkey || window.pd != pd {
            return Err(refusal);
        }
        if window.binding.is_some_and(|binding| binding.qp != qp) {
            return Err(WindowFault::OtherQp(rkey));
        }
        Ok(self.unbind(mw))
    }

    /// Gives the region that the window was bound to.
    pub fn unbind(&mut self, mw: MwId) -> Option<MrId> {
        let mr = self.windows.find_mut(mw)?.binding.take()?.mr;
        self.regions.find_mut(mr)?.bound_windows -= 1;
        Some(mr)
    }
}
