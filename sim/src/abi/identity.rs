//! What a simulated NIC says that it is. No real vendor has these ids, so no program takes a
//! vendor's own paths.

/// A locally administered OUI.
pub const VENDOR: u32 = 0x02_5253;
pub const PCI_VENDOR: u16 = 0x5253;
pub const PART: u16 = 1;
pub const FIRMWARE: &str = "1.0.0";
pub const DRIVER: &str = "rdmasim";
