//! A host's RDMA device.

use rdmasim_model::{self as model, NicLimits, NicModel, limits};
use serde::{Deserialize, Serialize};

use super::network::mtu_of;
use super::{is_default, units};
use crate::document::{Document, FileError, Mistake, require};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Nic {
    /// Empty only until [`super::Scenario::complete`] has named the NIC after its position.
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub model: NicModel,
    pub ports: u8,
    /// The active MTU of each port, in bytes. The default depends on the link layer.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "units::optional_size")]
    pub mtu: Option<u32>,
    pub link_layer: LinkLayer,
    /// Where the GID table has RoCE v2 over IPv4. The default depends on the model.
    #[serde(skip_serializing_if = "is_default")]
    pub gid_index: Option<u8>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "units::optional_size")]
    pub max_inline: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_sge: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_rd_atomic: Option<u8>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_qp_wr: Option<u32>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "units::optional_size")]
    pub max_msg_size: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LinkLayer {
    RoCE,
    InfiniBand,
}

impl Default for Nic {
    fn default() -> Self {
        Self {
            name: String::new(),
            model: NicModel::default(),
            ports: 1,
            mtu: None,
            link_layer: LinkLayer::RoCE,
            gid_index: None,
            max_inline: None,
            max_sge: None,
            max_rd_atomic: None,
            max_qp_wr: None,
            max_msg_size: None,
        }
    }
}

impl Nic {
    /// Reads fields such as `model: ConnectX, ports: 2`. An error calls the text `source`.
    pub fn from_fields(source: &str, fields: &str) -> Result<Self, FileError> {
        let document = Document::new(source, &format!("({fields})"));
        let nic: Self = document.parse()?;
        nic.check().map_err(|mistake| document.blame(&mistake))?;
        Ok(nic)
    }

    pub(super) fn limits(&self) -> NicLimits {
        let usual = NicLimits::default();
        NicLimits {
            max_inline: self.max_inline.unwrap_or(usual.max_inline),
            max_sge: self.max_sge.unwrap_or(usual.max_sge),
            max_rd_atomic: self.max_rd_atomic.unwrap_or(usual.max_rd_atomic),
            max_qp_wr: self.max_qp_wr.unwrap_or(usual.max_qp_wr),
            max_msg_size: self.max_msg_size.unwrap_or(usual.max_msg_size),
        }
    }

    /// One of its ports, from a port that has only its link layer and addresses.
    pub(super) fn fit(&self, port: model::Port) -> model::Port {
        let port = port.of_model(self.model);
        model::Port {
            active_mtu: self.mtu.and_then(mtu_of).unwrap_or(port.active_mtu),
            ipv4_gid_index: self.gid_index.unwrap_or(port.ipv4_gid_index),
            ..port
        }
    }

    /// Checks all but its name.
    pub(super) fn check(&self) -> Result<(), Mistake> {
        require(self.ports > 0, "ports", || "a NIC needs at least one port".to_owned())?;
        require(self.mtu.is_none_or(|bytes| mtu_of(bytes).is_some()), "mtu", || {
            "an RDMA MTU is 256, 512, 1024, 2048 or 4096; on RoCE, an Ethernet MTU of 1500 \
             gives 1024, and one of 9000 gives 4096"
                .to_owned()
        })?;
        let is_roce = self.link_layer == LinkLayer::RoCE;
        require(is_roce || self.gid_index.is_none(), "gid_index", || {
            "an InfiniBand port has one GID, at index 0".to_owned()
        })?;
        let port = self.fit(model::Port::roce([0; 4].into()));
        let gid_indices = port.lowest_ipv4_gid_index().into()..=u32::from(limits::GID_TBL_LEN - 1);
        let limits = self.limits();
        for (field, value, range) in [
            ("gid_index", port.ipv4_gid_index.into(), gid_indices),
            ("max_inline", limits.max_inline, 0..=1024),
            ("max_sge", limits.max_sge, 1..=63),
            ("max_rd_atomic", limits.max_rd_atomic.into(), 1..=128),
            ("max_qp_wr", limits.max_qp_wr, 1..=32_768),
            ("max_msg_size", limits.max_msg_size, 4096..=1 << 30),
        ] {
            require(range.contains(&value), field, || {
                format!("`{field}` is {value}, outside {} to {}", range.start(), range.end())
            })?;
        }
        Ok(())
    }
}
