//! Kubernetes' notation for amounts of resources.

use serde_json::Value;

const SUFFIXES: [(&str, f64); 15] = [
    ("Ki", 1024.0),
    ("Mi", 1_048_576.0),
    ("Gi", 1_073_741_824.0),
    ("Ti", 1_099_511_627_776.0),
    ("Pi", 1_125_899_906_842_624.0),
    ("Ei", 1_152_921_504_606_846_976.0),
    ("n", 1e-9),
    ("u", 1e-6),
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("P", 1e15),
    ("E", 1e18),
];

/// A quantity such as `500m` or `1Gi`, in thousandths, which is as fine as Kubernetes counts.
pub fn parse(text: &str) -> Option<i128> {
    let scaled = SUFFIXES.iter().find_map(|(suffix, scale)| Some((text.strip_suffix(suffix)?, *scale)));
    let (number, scale) = scaled.unwrap_or((text, 1.0));
    // Bounded, so that sums and products with a count cannot overflow.
    Some((number.parse::<f64>().ok()? * scale * 1000.0).round().clamp(0.0, 1e24) as i128)
}

pub fn of(value: &Value) -> Option<i128> {
    value.as_str().map_or_else(|| parse(&value.to_string()), parse)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_read_in_every_notation() {
        let read = ["100m", "0.1", "1Ki", "2k", "1e3", "lots"].map(parse);
        assert_eq!(read, [Some(100), Some(100), Some(1_024_000), Some(2_000_000), Some(1_000_000), None]);
    }
}
