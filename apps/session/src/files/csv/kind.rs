//! The ways to read a field as a value.

use std::borrow::Cow;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use chrono::{Datelike, NaiveDate, Utc};
use datafusion::arrow::array::{ArrayRef, BooleanArray, PrimitiveArray, StringViewArray};
use datafusion::arrow::compute::kernels::cast_utils::{parse_decimal, string_to_datetime};
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float64Type, Int64Type, TimeUnit,
    TimestampMicrosecondType, TimestampNanosecondType, validate_decimal_precision_and_scale,
};

pub const MAX_DECIMAL_DIGITS: u8 = 38;
const ISO_DATE_BYTES: usize = "2000-01-31".len();

/// A type, with the notation of its values.
#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Boolean,
    Integer(Notation),
    Decimal {
        precision: u8,
        scale: i8,
        notation: Notation,
    },
    Float(Notation),
    /// In ISO 8601, or in a `strftime` format.
    Date(Option<String>),
    Timestamp(TimeUnit, Zone),
    Text,
}

/// Plain, or with a decimal mark and perhaps the other mark between thousands.
pub type Notation = Option<DecimalMark>;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum DecimalMark {
    #[value(alias = ".")]
    Point,
    #[value(alias = ",")]
    Comma,
}

/// Whether timestamps give their offset from UTC.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Zone {
    Absent,
    Given,
}

impl FromStr for Kind {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Kind> {
        Ok(match name.to_ascii_lowercase().replace(' ', "").as_str() {
            "text" | "varchar" | "string" => Kind::Text,
            "boolean" | "bool" => Kind::Boolean,
            "bigint" | "integer" | "int" => Kind::Integer(None),
            "double" | "float" => Kind::Float(None),
            "date" => Kind::Date(None),
            "timestamp" => Kind::Timestamp(TimeUnit::Microsecond, Zone::Absent),
            "timestamptz" => Kind::Timestamp(TimeUnit::Microsecond, Zone::Given),
            name => {
                let digits =
                    name.strip_prefix("decimal(").and_then(|rest| rest.strip_suffix(')')?.split_once(','));
                let (precision, scale) = digits.context(
                    "expected text, boolean, bigint, double, decimal(P,S), date, timestamp or timestamptz",
                )?;
                let (precision, scale) = (precision.parse()?, scale.parse()?);
                ensure!(scale >= 0, "the scale is negative");
                validate_decimal_precision_and_scale::<Decimal128Type>(precision, scale)?;
                Kind::Decimal { precision, scale, notation: None }
            }
        })
    }
}

impl Kind {
    pub fn data_type(&self) -> DataType {
        match *self {
            Kind::Boolean => DataType::Boolean,
            Kind::Integer(_) => DataType::Int64,
            Kind::Decimal { precision, scale, .. } => DataType::Decimal128(precision, scale),
            Kind::Float(_) => DataType::Float64,
            Kind::Date(_) => DataType::Date32,
            Kind::Timestamp(unit, zone) => {
                DataType::Timestamp(unit, (zone == Zone::Given).then(|| "UTC".into()))
            }
            Kind::Text => DataType::Utf8View,
        }
    }

    /// How it writes numbers, if it is numeric.
    pub fn notation(&self) -> Option<Notation> {
        match *self {
            Kind::Integer(notation) | Kind::Decimal { notation, .. } | Kind::Float(notation) => {
                Some(notation)
            }
            _ => None,
        }
    }

    pub fn accepts(&self, text: &str) -> bool {
        match *self {
            Kind::Boolean => boolean(text).is_some(),
            Kind::Integer(notation) => integer(text, notation).is_some(),
            Kind::Decimal { precision, scale, notation } => {
                decimal(text, notation, precision, scale).is_some()
            }
            Kind::Float(notation) => float(text, notation).is_some(),
            Kind::Date(ref format) => date(text, format.as_deref()).is_some(),
            Kind::Timestamp(unit, zone) => timestamp(text, unit, zone).is_some(),
            Kind::Text => true,
        }
    }

    /// A column of values that it [accepts](Self::accepts).
    pub fn read<'a>(&self, values: impl Iterator<Item = Option<&'a str>>) -> Result<ArrayRef> {
        match *self {
            Kind::Boolean => Ok(Arc::new(parse_all(values, boolean).collect::<Result<BooleanArray>>()?)),
            Kind::Integer(notation) => self.numbers::<Int64Type>(values, |text| integer(text, notation)),
            Kind::Decimal { precision, scale, notation } => {
                self.numbers::<Decimal128Type>(values, |text| decimal(text, notation, precision, scale))
            }
            Kind::Float(notation) => self.numbers::<Float64Type>(values, |text| float(text, notation)),
            Kind::Date(ref format) => {
                self.numbers::<Date32Type>(values, |text| date(text, format.as_deref()))
            }
            Kind::Timestamp(unit @ TimeUnit::Nanosecond, zone) => {
                self.numbers::<TimestampNanosecondType>(values, |text| timestamp(text, unit, zone))
            }
            Kind::Timestamp(unit, zone) => {
                self.numbers::<TimestampMicrosecondType>(values, |text| timestamp(text, unit, zone))
            }
            Kind::Text => Ok(Arc::new(values.collect::<StringViewArray>())),
        }
    }

    fn numbers<'a, T: ArrowPrimitiveType>(
        &self,
        values: impl Iterator<Item = Option<&'a str>>,
        parse: impl Fn(&str) -> Option<T::Native>,
    ) -> Result<ArrayRef> {
        let numbers: Vec<_> = parse_all(values, parse).collect::<Result<_>>()?;
        Ok(Arc::new(PrimitiveArray::<T>::from_iter(numbers).with_data_type(self.data_type())))
    }
}

fn parse_all<'a, T>(
    values: impl Iterator<Item = Option<&'a str>>,
    parse: impl Fn(&str) -> Option<T>,
) -> impl Iterator<Item = Result<Option<T>>> {
    values.map(move |value| value.map(|text| parse(text).context("it changed while it was read")).transpose())
}

fn boolean(text: &str) -> Option<bool> {
    [("true", true), ("false", false)]
        .iter()
        .find(|(word, _)| text.eq_ignore_ascii_case(word))
        .map(|word| word.1)
}

/// A number in plain notation. Thousands must be grouped by threes, if at all.
fn plain(text: &str, notation: Notation) -> Option<Cow<'_, str>> {
    let (mark, grouping) = match notation {
        _ if !text.contains([',', '.']) => return Some(text.into()),
        None => return Some(text.into()),
        Some(DecimalMark::Point) => ('.', ','),
        Some(DecimalMark::Comma) => (',', '.'),
    };
    let (whole, fraction) = text.split_once(mark).unwrap_or((text, ""));
    if let Some((first, rest)) = whole.trim_start_matches(['-', '+']).split_once(grouping) {
        let is_grouped = (1..=3).contains(&first.len()) && rest.split(grouping).all(|group| group.len() == 3);
        if !is_grouped || first.starts_with('0') {
            return None;
        }
    }
    let point = if whole.len() < text.len() { "." } else { "" };
    (!fraction.contains(grouping)).then(|| format!("{}{point}{fraction}", whole.replace(grouping, "")).into())
}

fn integer(text: &str, notation: Notation) -> Option<i64> {
    plain(text, notation)?.parse().ok()
}

fn float(text: &str, notation: Notation) -> Option<f64> {
    let number: f64 = plain(text, notation)?.parse().ok()?;
    // An identifier such as 12e34567 overflows, while an infinity is spelled out.
    (number.is_finite() || !text.contains(|character: char| character.is_ascii_digit())).then_some(number)
}

/// Refuses what it would have to round.
fn decimal(text: &str, notation: Notation, precision: u8, scale: i8) -> Option<i128> {
    let text = plain(text, notation)?;
    let (whole, fraction) = text.trim_start_matches(['-', '+']).split_once('.').unwrap_or((&text, ""));
    let is_exact = fraction.len() <= scale as usize || fraction.trim_end_matches('0').len() <= scale as usize;
    let fits = whole.trim_start_matches(['-', '+', '0']).len() + scale as usize <= usize::from(precision);
    if !is_exact || !fits || text.contains(['e', 'E']) || (scale == 0 && text.contains('.')) {
        return None;
    }
    parse_decimal::<Decimal128Type>(&text, precision, scale).ok()
}

fn date(text: &str, format: Option<&str>) -> Option<i32> {
    let date = match format {
        None if text.len() == ISO_DATE_BYTES => text.parse().ok()?,
        None => return None,
        // To the parser, 1.2.3 is a day in the year 3.
        Some(format) => NaiveDate::parse_from_str(text, format).ok().filter(|date| date.year() >= 1000)?,
    };
    Some(Date32Type::from_naive_date(date))
}

fn timestamp(text: &str, unit: TimeUnit, zone: Zone) -> Option<i64> {
    let time = text.get(ISO_DATE_BYTES..)?;
    let has_zone =
        time.get(1..).is_some_and(|time| time.contains(|c: char| !matches!(c, '0'..='9' | ':' | '.')));
    if has_zone != (zone == Zone::Given) {
        return None;
    }
    let with_seconds =
        if time.len() == " 12:00".len() { format!("{text}:00").into() } else { Cow::from(text) };
    let instant = string_to_datetime(&Utc, &with_seconds).ok()?;
    match unit {
        TimeUnit::Nanosecond => instant.timestamp_nanos_opt(),
        _ => (instant.timestamp_subsec_nanos() % 1000 == 0).then(|| instant.timestamp_micros()),
    }
}
