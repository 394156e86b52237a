//! Quantities, written as people write them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

/// A length of time, such as `"10us"`, `"1.5 ms"` or `"1h 30m"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TimeSpan(pub Duration);

/// What people write, and what `humantime` knows. The Greek letter and the micro sign look alike.
const SPELLINGS: [(&str, &str); 8] = [
    ("\u{3bc}", "u"),
    ("\u{b5}", "u"),
    ("micro", "u"),
    ("milli", "m"),
    ("nano", "n"),
    ("seconds", "s"),
    ("second", "s"),
    ("secs", "s"),
];

impl FromStr for TimeSpan {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let shorten = |text: String, &(long, short): &(&str, &str)| text.replace(long, short);
        let respelt = SPELLINGS.iter().fold(text.trim().to_lowercase(), shorten);
        // As written first, because `M` is a month and `m` a minute.
        (humantime::parse_duration(text).or_else(|_| humantime::parse_duration(&respelt)))
            .map(Self)
            .map_err(|_| format!("{text:?} is not a time such as \"10us\", \"1.5ms\" or \"2m\""))
    }
}

impl fmt::Display for TimeSpan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

/// The speed of a link, such as `"100Gbps"` or `"2.5 Gbit/s"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Bandwidth {
    pub bits_per_second: u64,
}

const PREFIXES: [(&str, u64); 5] =
    [("T", 10_u64.pow(12)), ("G", 10_u64.pow(9)), ("M", 10_u64.pow(6)), ("k", 1_000), ("", 1)];

impl FromStr for Bandwidth {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, unit) = split_number(text);
        let bits_per_unit = PREFIXES.iter().find_map(|&(prefix, scale)| {
            let (start, rest) = unit.split_at_checked(prefix.len())?;
            let bits = match rest {
                // As in "100G" or "100GbE".
                "" | "bE" if !prefix.is_empty() => 1,
                "bps" | "b" | "b/s" | "bit/s" | "bits/s" | "bit" | "b/sec" => 1,
                "Bps" | "B/s" => 8,
                _ => return None,
            };
            start.eq_ignore_ascii_case(prefix).then_some(scale * bits)
        });
        match bits_per_unit.and_then(|scale| scaled(number, scale)) {
            Some(0) => Err("a bandwidth must be above zero".to_owned()),
            Some(bits_per_second) => Ok(Self { bits_per_second }),
            None => {
                Err(format!("{text:?} is not a bandwidth such as \"100Gbps\" or \"2.5 Gbit/s\""))
            }
        }
    }
}

impl fmt::Display for Bandwidth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bits = self.bits_per_second;
        let (prefix, scale) =
            PREFIXES.into_iter().find(|(_, scale)| bits.is_multiple_of(*scale)).unwrap_or(("", 1));
        write!(f, "{}{prefix}bps", bits / scale)
    }
}

/// A number of bytes, written as `4096` or as text such as `"4KiB"`. In RDMA, 4 KB is 4096 too.
pub(super) fn optional_size<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u32>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = r#"expected a size, such as 4096 or "4KiB""#)]
    enum Written {
        Bytes(u32),
        Text(String),
    }
    let size = Option::deserialize(from)?.map(|written| match written {
        Written::Bytes(bytes) => Ok(bytes),
        Written::Text(text) => bytes_in(&text).ok_or_else(|| {
            D::Error::custom(format!("{text:?} is not a size such as 4096 or \"4KiB\""))
        }),
    });
    size.transpose()
}

fn bytes_in(text: &str) -> Option<u32> {
    let (number, unit) = split_number(text);
    let scale = match unit.to_ascii_lowercase().as_str() {
        "" | "b" | "bytes" => 1,
        "k" | "kb" | "kib" => 1 << 10,
        _ => return None,
    };
    scaled(number, scale)?.try_into().ok()
}

fn split_number(text: &str) -> (&str, &str) {
    let text = text.trim();
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    (&text[..text.len() - unit.len()], unit.trim_start())
}

/// A decimal number times `scale`, if that is a whole number.
fn scaled(number: &str, scale: u64) -> Option<u64> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let divisor = 10_u128.checked_pow(fraction.len().try_into().ok()?)?;
    let product = digits.checked_mul(scale.into())?;
    product.is_multiple_of(divisor).then(|| (product / divisor).try_into().ok())?
}

/// The conversions through which serde reads and writes a type as a string.
macro_rules! written_as_text {
    ($($name:ty),*) => {$(
        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }
    )*};
}
pub(crate) use written_as_text;

written_as_text!(TimeSpan, Bandwidth);
