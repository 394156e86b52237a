//! Indirect keys: addresses of their own, over a list of parts of regions.

use super::{Keys, Piece, Reach, check_grant, offset_within, pieces};
use crate::{Access, IndirectKeyAttr, KeyFault, KeyProblem, Lkey, PdId, Sge};

#[derive(Clone)]
pub(crate) struct IndirectKey {
    pub pd: PdId,
    pub key: Lkey,
    pub attr: IndirectKeyAttr,
    pub entries: Vec<Sge>,
}

impl IndirectKey {
    /// KEY-1: the offset in its list at which an access begins.
    fn admit(&self, pd: PdId, access: &KeyFault, right: Access) -> Result<u64, KeyProblem> {
        if access.key != self.key.0 {
            return Err(KeyProblem::Unknown);
        }
        check_grant(self.pd, pd, self.attr.access, right)?;
        offset_within(self.attr.start, self.attr.length, access.addr, access.length.into())
    }
}

impl Keys {
    /// KEY-1, KEY-2: checks the access that `fault` describes, whose key is an indirect one.
    #[cold]
    pub(super) fn follow(
        &self,
        pd: PdId,
        fault: impl Fn(KeyProblem) -> KeyFault,
        right: Access,
    ) -> Result<Reach, KeyFault> {
        let access = fault(KeyProblem::Revoked);
        let key = self.indirect.get(&(access.key >> 8)).ok_or(access)?;
        let offset = key.admit(pd, &access, right).map_err(fault)?;
        let writes = Access::LOCAL_WRITE | Access::REMOTE_WRITE | Access::REMOTE_ATOMIC;
        let needed = if right.intersects(writes) { Access::LOCAL_WRITE } else { Access::empty() };
        let mut reach = Reach::default();
        for Piece { sge, addr, bytes } in pieces(&key.entries, offset, access.length as usize) {
            let part = self.local(pd, sge.lkey, addr, bytes.len() as u32, needed);
            reach.append(part.map_err(|fault| KeyFault { through: Some(access.key), ..fault })?);
        }
        Ok(reach)
    }
}
