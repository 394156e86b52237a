//! Between the structs of the C ABI and the model's types.

use rdmasim_model as model;

use crate::abi::wire;

/// Converts both ways between two structs that have the same fields.
macro_rules! alike {
    ($wire:ident, $model:ident: $($field:ident)+) => {
        impl From<wire::$wire> for model::$model {
            fn from(from: wire::$wire) -> Self {
                Self { $($field: from.$field),+ }
            }
        }

        impl From<model::$model> for wire::$wire {
            fn from(from: model::$model) -> Self {
                Self { $($field: from.$field),+ }
            }
        }
    };
}

alike!(QpCap, QpCaps: max_send_wr max_recv_wr max_send_sge max_recv_sge max_inline_data);
alike!(SrqAttr, SrqAttr: max_wr max_sge srq_limit);
alike!(Limits, PostLimits: free_slots max_sge max_inline opcodes);

impl From<wire::Sge> for model::Sge {
    fn from(sge: wire::Sge) -> Self {
        Self { addr: sge.addr, length: sge.length, lkey: model::Lkey(sge.lkey) }
    }
}

impl From<wire::AhAttr> for model::AhAttr {
    fn from(attr: wire::AhAttr) -> Self {
        let wire::AhAttr { grh, dlid, sl, src_path_bits, static_rate, port_num, .. } = attr;
        let grh = (attr.is_global != 0).then_some(model::GlobalRoute {
            dgid: model::Gid(grh.dgid),
            flow_label: grh.flow_label,
            sgid_index: grh.sgid_index,
            hop_limit: grh.hop_limit,
            traffic_class: grh.traffic_class,
        });
        Self { grh, dlid, sl, src_path_bits, static_rate, port_num }
    }
}

impl From<model::AhAttr> for wire::AhAttr {
    fn from(attr: model::AhAttr) -> Self {
        let model::AhAttr { grh, dlid, sl, src_path_bits, static_rate, port_num } = attr;
        let is_global = grh.is_some().into();
        let grh = grh.unwrap_or_default();
        let grh = wire::GlobalRoute {
            dgid: grh.dgid.0,
            flow_label: grh.flow_label,
            sgid_index: grh.sgid_index,
            hop_limit: grh.hop_limit,
            traffic_class: grh.traffic_class,
            _padding: 0,
        };
        Self { grh, dlid, sl, src_path_bits, static_rate, is_global, port_num, _padding: 0 }
    }
}

impl From<wire::QpAttr> for model::QpAttr {
    fn from(attr: wire::QpAttr) -> Self {
        Self {
            qp_state: attr.qp_state,
            cur_qp_state: attr.cur_qp_state,
            path_mtu: attr.path_mtu,
            qkey: attr.qkey,
            rq_psn: model::Psn::new(attr.rq_psn),
            sq_psn: model::Psn::new(attr.sq_psn),
            dest_qp_num: model::Qpn(attr.dest_qp_num),
            qp_access_flags: model::Access::from_bits_retain(attr.qp_access_flags),
            ah_attr: attr.ah_attr.into(),
            pkey_index: attr.pkey_index,
            en_sqd_async_notify: attr.en_sqd_async_notify != 0,
            sq_draining: false,
            max_rd_atomic: attr.max_rd_atomic,
            max_dest_rd_atomic: attr.max_dest_rd_atomic,
            min_rnr_timer: attr.min_rnr_timer,
            port_num: attr.port_num,
            timeout: attr.timeout,
            retry_cnt: attr.retry_cnt,
            rnr_retry: attr.rnr_retry,
        }
    }
}

impl From<model::QpInfo> for wire::QpAttr {
    fn from(model::QpInfo { state, init, attr, .. }: model::QpInfo) -> Self {
        Self {
            qp_state: state as u32,
            cur_qp_state: state as u32,
            path_mtu: attr.path_mtu,
            qkey: attr.qkey,
            rq_psn: attr.rq_psn.raw(),
            sq_psn: attr.sq_psn.raw(),
            dest_qp_num: attr.dest_qp_num.0,
            qp_access_flags: attr.qp_access_flags.bits(),
            cap: init.caps.into(),
            ah_attr: attr.ah_attr.into(),
            pkey_index: attr.pkey_index,
            en_sqd_async_notify: attr.en_sqd_async_notify.into(),
            sq_draining: attr.sq_draining.into(),
            max_rd_atomic: attr.max_rd_atomic,
            max_dest_rd_atomic: attr.max_dest_rd_atomic,
            min_rnr_timer: attr.min_rnr_timer,
            port_num: attr.port_num,
            timeout: attr.timeout,
            retry_cnt: attr.retry_cnt,
            rnr_retry: attr.rnr_retry,
            ..Self::default()
        }
    }
}

// The guest library reads the model's mask as it is.
const _: () = assert!(
    model::WcFields::OPCODE.bits() == wire::WRITES_OPCODE
        && model::WcFields::VENDOR_ERR.bits() == wire::WRITES_VENDOR_ERR
        && model::WcFields::BYTE_LEN.bits() == wire::WRITES_BYTE_LEN
        && model::WcFields::IMM_DATA.bits() == wire::WRITES_IMM_DATA
        && model::WcFields::SOURCE.bits() == wire::WRITES_SOURCE
);

impl From<&model::Completion> for wire::WindowEntry {
    fn from(completion: &model::Completion) -> Self {
        let wc = wire::Wc {
            wr_id: completion.wr_id,
            status: completion.status as u32,
            opcode: completion.opcode,
            vendor_err: completion.vendor_err,
            byte_len: completion.byte_len,
            imm_data: completion.imm_data,
            qp_num: completion.qp_num.0,
            src_qp: completion.src_qp.0,
            wc_flags: completion.wc_flags.bits(),
            slid: completion.slid,
            sl: completion.sl,
            ..wire::Wc::default()
        };
        let (timestamp, written) = (completion.timestamp.as_nanos(), completion.written.bits());
        Self { wc, timestamp, written, ..Self::default() }
    }
}
