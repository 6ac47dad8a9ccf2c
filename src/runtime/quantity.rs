//! Resource quantities, such as `100m` and `1.5Gi`.

/// The quantity in thousandths, rounded up as the API server rounds resources. `None` if it is not a quantity.
pub fn millis(text: &str) -> Option<i128> {
    let text = text.trim();
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (number, suffix) =
        unsigned.split_at(unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let position = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|at| at as i32);
    let (twos, tens) = if let Some(at) = position(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        (10 * (at + 1), 0)
    } else if let Some(at) = position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        (0, 3 * (at - 3))
    } else {
        (0, suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into())
    };
    let tens = tens + 3 - i32::try_from(fraction.len()).ok()?;
    let (scaled, power) = (digits.checked_mul(1 << twos)?, 10u128.checked_pow(tens.unsigned_abs())?);
    let size = i128::try_from(if tens < 0 { scaled.div_ceil(power) } else { scaled.checked_mul(power)? }).ok()?;
    Some(if text.starts_with('-') { -size } else { size })
}

#[cfg(test)]
mod tests {
    use super::millis;

    #[test]
    fn spellings_of_one_amount_agree() {
        for (left, right) in
            [("0.1", "100m"), ("1.5Gi", "1536Mi"), ("1e3", "1k"), ("1E", "1000P"), ("1n", "1m"), ("+.5", "500m")]
        {
            assert_eq!(millis(left).unwrap(), millis(right).unwrap(), "{left} and {right}");
        }
        assert_eq!((millis("1Ki"), millis("-2")), (Some(1_024_000), Some(-2000)));
        for bad in ["", "1GB", "1.2.3", "Mi", "1e", "1e999", "1 Gi"] {
            assert_eq!(millis(bad), None, "{bad}");
        }
    }
}
