//! What a simulated NIC says that it is.

use rdmasim_model::NicModel;

pub struct Identity {
    pub vendor: u32,
    pub pci_vendor: u16,
    pub part: u16,
    pub firmware: &'static str,
    pub driver: &'static str,
    pub board: &'static str,
    pub hca_type: &'static str,
}

impl Identity {
    pub fn of(model: NicModel) -> Self {
        match model {
            // No real vendor has these ids, so no program takes a vendor's own paths.
            NicModel::Generic => Self {
                vendor: 0x02_5253,
                pci_vendor: 0x5253,
                part: 1,
                firmware: "1.0.0",
                driver: "rdmasim",
                board: "rdmasim",
                hca_type: "rdmasim",
            },
            // A ConnectX-6.
            NicModel::ConnectX => Self {
                vendor: 0x00_02c9,
                pci_vendor: 0x15b3,
                part: 4123,
                firmware: "20.35.1012",
                driver: "mlx5_core",
                board: "MT_0000000222",
                hca_type: "MT4123",
            },
        }
    }
}
