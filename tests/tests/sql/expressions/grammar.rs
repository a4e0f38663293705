//! Random SQL expressions over the [table](super::table).

use super::Random;
use super::table::TEXTS;

/// A kind of value.
///
/// In a form, `{name}` is an expression of that kind and `{.name}` is a constant. `T` names one kind that is picked
/// for the whole form, and `S` the kind that the form gives. `«a|b»` is a choice, and `¦` stands for `|`.
struct Kind {
    name: &'static str,
    columns: &'static str,
    constants: &'static str,
    forms: &'static [&'static str],
}

/// Forms that give any kind.
const CHOICES: &[&str] = &[
    "CASE WHEN {bool} THEN {S} ELSE {S} END",
    "CASE WHEN {bool} THEN {S} WHEN {bool} THEN {.S} END",
    "CASE {T} WHEN {.T} THEN {S} WHEN {T} THEN {S} ELSE {.S} END",
    "coalesce({S}, {S}«|, {S}»)",
    "nullif({S}, {S})",
    "greatest({S}, {S}«|, {S}»)",
    "least({S}, {S})",
];

const KINDS: &[Kind] = &[
    Kind {
        name: "bool",
        columns: "p|q",
        constants: "true|false|CAST(NULL AS BOOLEAN)",
        forms: &[
            "{bool} AND {bool}",
            "{bool} OR {bool}",
            "NOT {bool}",
            "{bool} IS «TRUE|NOT TRUE|FALSE|UNKNOWN»",
            "{T} IS «NULL|NOT NULL»",
            "{T} «=|<>|<|<=|>|>=» {T}",
            "{T} «=|<>|<|<=|>|>=» {.T}",
            "{float} «=|<>|<|<=|>|>=» {.float}",
            "{number} «=|<|>=» {number}",
            "{T} IS «|NOT» DISTINCT FROM {T}",
            "{T} «|NOT» BETWEEN {T} AND {T}",
            "{T} «|NOT» IN ({.T}, {T}, {.T}, {T})",
            "{T} «|NOT» IN ({.T}, {.T}, {.T}, {.T}, {.T})",
            "{T} «|NOT» IN ({many T})",
            "{text} «|NOT» LIKE {.pattern}",
            "{text} «|NOT» ILIKE {.pattern}",
            "{text} LIKE {text}",
            "{text} ~ '^a.*b'",
            "starts_with({text}, {.text})",
            "ends_with({text}, {.text})",
            "contains({text}, {.text})",
            "isnan({float})",
            "iszero({float})",
            "{cast}({number} AS BOOLEAN)",
            "cardinality(make_array({int}, {int})) > 1",
        ],
    },
    Kind {
        name: "int",
        columns: "i8|i16|i32|j32|i64|j64|u8|u16|u32|u64|coded",
        constants: "0|1|-1|2|7|-8|64|127|1000|2147483647|-2147483648|9223372036854775807|CAST(3 AS INT)|CAST(-1 AS TINYINT)|CAST(NULL AS INT)",
        forms: &[
            "{int} «+|-|*» {int}",
            "{int} «/|%» {int}",
            "{int} «/|%» {.int}",
            "«i8|i16|u8|u16|i32» «+|-|*|/|%» CAST(«i8|i16|u8|j32» AS BIGINT)",
            "{int} «&|^|<<|>>» {int}",
            "{int} ¦ {int}",
            "- {int}",
            "abs({int})",
            "{cast}(«{number}|{number}|{bool}|{text}|{date}|{timestamp}» AS «TINYINT|SMALLINT|INT|BIGINT|TINYINT UNSIGNED|INT UNSIGNED|BIGINT UNSIGNED»)",
            "character_length({text})",
            "octet_length({text})",
            "bit_length({text})",
            "strpos({text}, {.text})",
            "date_part('«year|quarter|month|day|doy|dow|isodow|week|isoyear|epoch»', {date})",
            "date_part('«year|quarter|month|day|doy|dow|isodow|week|isoyear|epoch»', {timestamp})",
            "date_part('«hour|minute|second|millisecond|microsecond|epoch»', «{timestamp}|{time}»)",
            "{date} - {date}",
            "gcd({int}, {int})",
        ],
    },
    Kind {
        name: "float",
        columns: "f32|f64|g64",
        constants: "0.0|-0.0|1.0|-2.5|0.5|2.0|0.1|1e300|CAST('NaN' AS DOUBLE)|CAST('-inf' AS DOUBLE)|CAST(-1.0 AS REAL)|CAST(0.0 AS REAL)|CAST(NULL AS DOUBLE)",
        forms: &[
            "{float} «+|-|*|/|%» {float}",
            "{float} «+|*|/» {number}",
            "- {float}",
            "{cast}(«{number}|{number}|{bool}|{text}» AS «REAL|DOUBLE»)",
            "abs({float})",
            "acos({float})",
            "acosh({float})",
            "asin({float})",
            "asinh({float})",
            "atan({float})",
            "atan2({float}, {float})",
            "atanh({float})",
            "cbrt({float})",
            "ceil({float})",
            "cos({float})",
            "cosh({float})",
            "cot({float})",
            "degrees({float})",
            "exp({float})",
            "floor({float})",
            "ln({float})",
            "log(«|{float}, »{float})",
            "log10({float})",
            "log2({float})",
            "nanvl({float}, {float})",
            "power({float}, {float})",
            "radians({float})",
            "round({float}«|, 1|, 2|, -1|, 40»)",
            "signum({float})",
            "sin({float})",
            "sinh({float})",
            "sqrt({float})",
            "tan({float})",
            "tanh({float})",
            "trunc({float}«||, 1»)",
        ],
    },
    Kind {
        name: "decimal",
        columns: "d32|d64|d12|d5|d38",
        constants: "CAST(0 AS DECIMAL(3,1))|CAST(1 AS DECIMAL(20,0))|CAST(-0.05 AS DECIMAL(12,2))|CAST(0.0005 AS DECIMAL(5,4))|CAST(1e20 AS DECIMAL(38,6))|CAST(NULL AS DECIMAL(9,2))",
        forms: &[
            "{decimal} «+|-|*» {decimal}",
            "{decimal} «/|%» {decimal}",
            "{decimal} «+|-|*|/|%» {int}",
            "«d32 + d32|d32 * d32|d32 / d32|d64 - d64|d64 * d64|d64 % d64»",
            "- {decimal}",
            "abs({decimal})",
            "round({decimal}«|, 1|, 3|, -1»)",
            "{cast}({number} AS DECIMAL(«3,1|9,0|12,2|18,9|20,0|38,10|38,36»))",
            "{cast}({decimal} AS DECIMAL(«3,1|9,0|12,2|18,9|20,0|38,10|38,36»))",
            "arrow_«|try_»cast({number}, '«Decimal32(9, 1)|Decimal32(4, 3)|Decimal64(18, 5)»')",
        ],
    },
    Kind {
        name: "text",
        columns: "utf8|large|viewed|dict|dict8",
        constants: "{quoted}|{quoted}|{quoted}|'a'|'b'|'ab'|'é'|','|CAST(NULL AS VARCHAR)",
        forms: &[
            "{text} ¦¦ {text}",
            "concat({text}, {text}«|, {text}»)",
            "upper({text})",
            "lower({text})",
            "btrim({text}«|, 'a '|, {.text}»)",
            "ltrim({text}«|, 'a '|, {.text}»)",
            "rtrim({text}«|, 'b '|, {.text}»)",
            "substr({text}, {.count}«|, {.count}»)",
            "left({text}, {.count})",
            "right({text}, {.count})",
            "replace({text}, {.text}, {.text})",
            "split_part({text}, «','|'ab'|'aa'|{.text}», «1|2|3|-1|-2|100»)",
            "reverse({text})",
            "CAST(«{number}|{binary}» AS VARCHAR)",
            "arrow_cast({text}, '«Utf8|LargeUtf8|Utf8View|Dictionary(Int16, Utf8)»')",
        ],
    },
    Kind {
        name: "binary",
        columns: "bin|binview",
        constants: "X'6162'|X''|X'ff'",
        forms: &["CAST({text} AS BYTEA)"],
    },
    Kind {
        name: "date",
        columns: "day|day2|day|day2|day64",
        constants: "DATE '1970-01-01'|DATE '2020-02-29'|DATE '1969-12-31'|CAST(NULL AS DATE)",
        forms: &[
            "{date} «+|-» {.interval}",
            "{date} + {interval}",
            "{date} «+|-» {int}",
            "{cast}(«{timestamp}|{int}|{text}» AS DATE)",
        ],
    },
    Kind {
        name: "timestamp",
        columns: "ts|tms|tus|tns|tns|utc|zoned",
        constants: "TIMESTAMP '1970-01-01 00:00:00'|TIMESTAMP '2020-02-29 01:02:03.456'|CAST(NULL AS TIMESTAMP)",
        forms: &[
            "{timestamp} «+|-» {.interval}",
            "{timestamp} «+|-» «span|{interval}|({timestamp} - {timestamp})»",
            "date_trunc('«microsecond|millisecond|second|minute|hour|day»', {timestamp})",
            "date_trunc('«week|month|quarter|year»', {timestamp})",
            "date_bin({.interval}, {timestamp}«|, {.timestamp}|, TIMESTAMP '1901-02-03 04:05:06'»)",
            "arrow_«|try_»cast(«{timestamp}|{date}|{int}», 'Timestamp(«s|ms|µs|ns»)')",
        ],
    },
    Kind {
        name: "time",
        columns: "time32|time64",
        constants: "TIME '01:02:03'",
        forms: &["{time} + {.interval}"],
    },
    Kind {
        name: "interval",
        columns: "mdn|dt",
        constants: "INTERVAL '1 day'|INTERVAL '-1 month'|INTERVAL '13 months 2 days'|INTERVAL '4 years'|INTERVAL '15 minutes'|INTERVAL '7 days 1 second'|INTERVAL '3 nanoseconds'|INTERVAL '1000 years'",
        forms: &["- {interval}"],
    },
];

/// Every form, with the kind that it gives.
pub fn forms() -> Vec<(&'static str, &'static str)> {
    let of_kind = |kind: &'static Kind| kind.forms.iter().chain(CHOICES).map(|form| (kind.name, *form));
    KINDS.iter().flat_map(of_kind).collect()
}

/// An expression of this form, with at most `depth` more forms on a path below it.
pub fn expand(random: &mut Random, (kind, form): (&str, &str), depth: usize) -> String {
    let any = KINDS[random.below(KINDS.len())].name;
    let form = choose(random, form).replace("S}", &format!("{kind}}}")).replace("T}", &format!("{any}}}"));
    let mut pieces = form.split(['{', '}']);
    let mut sql = String::new();
    while let Some(text) = pieces.next() {
        sql += &text.replace('¦', "|");
        sql.extend(pieces.next().map(|hole| fill(random, hole, depth)));
    }
    sql
}

fn one_of(random: &mut Random, options: &str) -> String {
    random.pick(&options.split('|').collect::<Vec<_>>()).to_owned()
}

fn choose(random: &mut Random, form: &str) -> String {
    let parts = form.split(['«', '»']).enumerate();
    parts.map(|(index, part)| if index % 2 == 0 { part.to_owned() } else { one_of(random, part) }).collect()
}

fn fill(random: &mut Random, hole: &str, depth: usize) -> String {
    let kind = |name: &str| KINDS.iter().find(|kind| kind.name == name).unwrap();
    match hole {
        "cast" => one_of(random, "CAST|TRY_CAST"),
        "number" => {
            let name = one_of(random, "int|float|decimal");
            fill(random, &name, depth)
        }
        "quoted" => format!("'{}'", random.pick(TEXTS)),
        ".count" => one_of(random, "0|1|2|3|-1|-2|13|17|100|9223372036854775807|-9223372036854775807"),
        ".pattern" => {
            let parts = (0..random.below(6))
                .map(|_| one_of(random, "%|%|%|%|_|_|a|a|b|ab|A|s|k|é|\\%|\\_|\\\\|cdefghijklm"));
            format!("'{}'", parts.collect::<String>())
        }
        _ if let Some(name) = hole.strip_prefix("many ") => {
            let item = |index: usize| match name {
                "int" | "float" if !index.is_multiple_of(4) => (3 * index).to_string(),
                "decimal" if !index.is_multiple_of(4) => format!("CAST({index}e-2 AS DECIMAL(12,2))"),
                _ => fill(random, &format!(".{name}"), 0),
            };
            (0..40).map(item).collect::<Vec<_>>().join(", ")
        }
        _ if let Some(name) = hole.strip_prefix('.') => {
            let constant = one_of(random, kind(name).constants);
            format!("({})", expand(random, (name, &constant), 0))
        }
        _ if depth > 0 && random.below(3) > 0 => {
            let form =
                if random.below(5) == 0 { random.pick(CHOICES) } else { random.pick(kind(hole).forms) };
            format!("({})", expand(random, (hole, form), depth - 1))
        }
        _ if random.below(7) == 0 => fill(random, &format!(".{hole}"), 0),
        _ => one_of(random, kind(hole).columns),
    }
}
