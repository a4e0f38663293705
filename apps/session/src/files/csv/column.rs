//! Finds a column's type, by striking out each kind that one of its values does not fit.

use anyhow::{Result, ensure};
use datafusion::arrow::datatypes::TimeUnit;

use super::CsvOptions;
use super::kind::{DecimalMark, Kind, MAX_DECIMAL_DIGITS, Zone};

const DATE_FORMATS: [&str; 8] =
    ["%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d %B %Y", "%B %d, %Y"];
/// How many values of a text column tell whether it is mostly numbers.
const TEXT_SAMPLE_VALUES: usize = 100;
/// After a plus sign, this many digits are a telephone number.
const TELEPHONE_DIGITS: usize = 8;

pub struct Column {
    pub name: String,
    /// The kinds that every value so far fits, the best first. With none left, it is text.
    kinds: Vec<Kind>,
    is_declared: bool,
    /// How many values it has seen, up to the one that made it text.
    values: u64,
    /// The value that last struck out the best kind, or else the first.
    witness: Option<String>,
    /// Of the first values after it became text, how many are numbers and how many are not.
    later_numbers: usize,
    later_words: usize,
}

impl Column {
    pub fn new(name: String, separator: u8, options: &CsvOptions) -> Column {
        let declared = options.types.iter().rfind(|(column, _)| column.eq_ignore_ascii_case(&name));
        let kinds = match declared {
            Some((_, kind)) => vec![as_written(kind.clone(), options)],
            None => candidates(separator, options),
        };
        Column {
            name,
            kinds,
            is_declared: declared.is_some(),
            values: 0,
            witness: None,
            later_numbers: 0,
            later_words: 0,
        }
    }

    pub fn observe(&mut self, field: &str, options: &CsvOptions) -> Result<()> {
        if self.later_numbers + self.later_words == TEXT_SAMPLE_VALUES {
            return Ok(());
        }
        let Some(value) = options.value(field) else { return Ok(()) };
        let Some(best) = self.kinds.first() else {
            let is_number = Kind::Float(None).accepts(value) && !is_code(value, options);
            *(if is_number { &mut self.later_numbers } else { &mut self.later_words }) += 1;
            return Ok(());
        };
        if self.is_declared {
            ensure!(
                best.accepts(value),
                "`{value}` in column `{}` is no {}: see --type, --null, --decimal and --date-format",
                self.name,
                best.data_type()
            );
            return Ok(());
        }
        let is_code = is_code(value, options);
        let fits = |kind: &Kind| !(is_code && kind.notation().is_some()) && kind.accepts(value);
        let best_fits = fits(best);
        if !best_fits || self.values == 0 {
            self.witness = Some(value.into());
        }
        let is_settled =
            best_fits && self.values > 0 && self.kinds[1..].iter().all(|other| implies(best, other));
        if !is_settled {
            self.kinds.retain(fits);
        }
        self.values += 1;
        Ok(())
    }

    /// The kind to read it as.
    pub fn kind(&self) -> Kind {
        match self.kinds.first() {
            Some(best) if self.is_declared || (self.values > 0 && self.ambiguity().is_none()) => best.clone(),
            _ => Kind::Text,
        }
    }

    /// The option that would choose between two readings that fit every value.
    fn ambiguity(&self) -> Option<&'static str> {
        match self.kinds.as_slice() {
            [Kind::Date(Some(_)), Kind::Date(Some(_)), ..] => Some("--date-format"),
            [best, rest @ ..] => {
                let mark = best.notation()??;
                rest.iter().any(|other| other.notation() != Some(Some(mark))).then_some("--decimal")
            }
            [] => None,
        }
    }

    /// Why it is text, if that may come as a surprise.
    pub fn doubt(&self) -> Option<String> {
        let (name, witness) = (&self.name, self.witness.as_ref()?);
        let is_decorated_number = |text: &str| {
            let digits = text.trim_matches(|character: char| "$€£¥%()−- \u{a0}".contains(character));
            digits.starts_with(|character: char| character.is_ascii_digit())
                && digits
                    .chars()
                    .all(|character| character.is_ascii_digit() || ".,' \u{a0}\u{202f}".contains(character))
                && !text.bytes().all(|byte| byte.is_ascii_digit())
                && text.matches('.').count() < 2
        };
        if let Some(option) = self.ambiguity() {
            Some(format!(
                "column `{name}` is read as text, since `{witness}` has two readings: give {option}"
            ))
        } else if self.kinds.is_empty()
            && (self.values > 1 || self.later_numbers > self.later_words || is_decorated_number(witness))
        {
            Some(format!(
                "column `{name}` is read as text because of `{witness}`: see --null, --skip and --type"
            ))
        } else {
            None
        }
    }
}

/// A kind that `--type` named, in the notation that the other options give.
fn as_written(kind: Kind, options: &CsvOptions) -> Kind {
    match kind {
        Kind::Integer(_) => Kind::Integer(options.decimal),
        Kind::Decimal { precision, scale, .. } => {
            Kind::Decimal { precision, scale, notation: options.decimal }
        }
        Kind::Float(_) => Kind::Float(options.decimal),
        Kind::Date(_) => Kind::Date(options.date_format.clone()),
        kind => kind,
    }
}

pub fn candidates(separator: u8, options: &CsvOptions) -> Vec<Kind> {
    let notations = match (options.decimal, separator) {
        (Some(mark), _) => vec![Some(mark)],
        // Where commas separate fields, "1,2" is as likely a list.
        (None, b',') => vec![None, Some(DecimalMark::Point)],
        (None, _) => vec![None, Some(DecimalMark::Point), Some(DecimalMark::Comma)],
    };
    let mut kinds = vec![Kind::Boolean];
    kinds.extend(options.date_format.iter().map(|format| Kind::Date(Some(format.clone()))));
    for notation in notations {
        let long_integer = Kind::Decimal { precision: MAX_DECIMAL_DIGITS, scale: 0, notation };
        kinds.extend([Kind::Integer(notation), long_integer, Kind::Float(notation)]);
    }
    kinds.push(Kind::Date(None));
    if options.date_format.is_none() {
        kinds.extend(DATE_FORMATS.map(|format| Kind::Date(Some(format.into()))));
    }
    for zone in [Zone::Absent, Zone::Given] {
        kinds.extend([TimeUnit::Microsecond, TimeUnit::Nanosecond].map(|unit| Kind::Timestamp(unit, zone)));
    }
    kinds
}

/// Whether `wider` accepts all that `kind` does, so that it need not be asked.
fn implies(kind: &Kind, wider: &Kind) -> bool {
    match (kind, wider) {
        (Kind::Integer(None), wider) => wider.notation().is_some(),
        (Kind::Float(None), Kind::Float(Some(DecimalMark::Point))) => true,
        (Kind::Date(None), Kind::Timestamp(TimeUnit::Microsecond, Zone::Absent)) => true,
        _ => false,
    }
}

/// Whether digits are more likely a name than an amount: as a number, they would lose something.
fn is_code(value: &str, options: &CsvOptions) -> bool {
    let digits = value.strip_prefix(['-', '+']).unwrap_or(value);
    let all_digits = || digits.bytes().all(|byte| byte.is_ascii_digit());
    matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..])
        || (value.starts_with('+') && digits.len() >= TELEPHONE_DIGITS && all_digits())
        || (digits.len() > usize::from(MAX_DECIMAL_DIGITS) && all_digits())
        // 192.168.100.200
        || (digits.len() >= "1.000.000".len()
            && options.decimal.is_none()
            && digits.bytes().filter(|&byte| byte == b'.').count() > 1
            && !digits.contains(','))
}
