//! Tests as text: a program, and then its arguments and answers.

use std::fmt;

use arcweld_ir::{Backend, ErrorKind, Program, Type, Value};

use crate::{Case, Expected, Plan, host_functions};

macro_rules! embed {
    ($($name:literal),*) => { [$((concat!($name, ".test"), include_str!(concat!("../cases/", $name, ".test")))),*] };
}

const FILES: [(&str, &str); 11] = embed!(
    "integers",
    "floats",
    "casts",
    "optionals",
    "strings",
    "collections",
    "loops",
    "builders",
    "hosts",
    "streams",
    "regressions"
);

/// A case and its answer.
///
/// ```text
/// # A blank line ends a program's tests. `with` changes the plan of the runs after it.
/// |x: i32, y: i32| x / y
/// run 7, 2 => 3
/// with layout=5
/// run 7, 0 => error divide_by_zero
/// ```
#[derive(Clone, Debug)]
pub struct FileTest {
    /// What to run.
    pub case: Case,
    /// What it must give.
    pub expected: Expected,
}

impl fmt::Display for FileTest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} => {}", self.case, self.expected)
    }
}

impl FileTest {
    /// The tests that come with this library.
    pub fn built_in() -> Vec<FileTest> {
        let parse = |(name, text)| FileTest::parse(text).unwrap_or_else(|why| panic!("{name}: {why}"));
        FILES.into_iter().flat_map(parse).collect()
    }

    /// A test for each `run` line. Programs may call the [`host_functions`].
    pub fn parse(text: &str) -> Result<Vec<FileTest>, String> {
        let mut tests = Vec::new();
        for paragraph in text.split("\n\n") {
            let lines: Vec<&str> = paragraph.lines().filter(|line| !line.starts_with('#')).collect();
            let is_program = |line: &&&str| !line.starts_with("run ") && !line.starts_with("with ");
            let (source, commands) = lines.split_at(lines.iter().take_while(is_program).count());
            let source = source.join("\n");
            if commands.is_empty() && source.trim().is_empty() {
                continue;
            }
            let program = Program::parse_with(&source, host_functions())
                .map_err(|error| error.render("test", &source))?;
            let mut plan = Plan::default();
            for line in commands {
                let explain = |why| format!("{why}, in `{line}` of {source}");
                match line.split_once(' ') {
                    Some(("with", settings)) => change_plan(&mut plan, settings).map_err(explain)?,
                    Some(("run", run)) => tests.push(parse_run(&program, plan, run).map_err(explain)?),
                    _ => return Err(explain("expected `run` or `with`".to_owned())),
                }
            }
            if commands.last().is_none_or(|line| !line.starts_with("run ")) {
                return Err(format!("expected a `run` line at the end of {source}"));
            }
        }
        Ok(tests)
    }

    /// Runs it on a backend, optimized and not. An error is the test itself, under a comment on what went wrong.
    pub fn check(&self, backend: &dyn Backend) -> Result<(), String> {
        self.case.check(&self.expected, &[backend]).map_err(|why| self.with_comment(&why))
    }

    pub(crate) fn with_comment(&self, comment: &str) -> String {
        comment.lines().map(|line| format!("# {line:.400}\n")).chain([self.to_string()]).collect()
    }
}

/// Runs the [built-in](FileTest::built_in) file tests on a backend.
///
/// # Panics
///
/// With each test that it fails.
pub fn check_file_tests(backend: &dyn Backend) {
    let tests = FileTest::built_in();
    let backend = crate::cache::Cached::new(backend);
    let failures: Vec<String> = tests.iter().filter_map(|test| test.check(&backend).err()).collect();
    assert!(
        failures.is_empty(),
        "{} of {} file tests failed:\n\n{}\n",
        failures.len(),
        tests.len(),
        failures.join("\n\n")
    );
}

fn change_plan(plan: &mut Plan, settings: &str) -> Result<(), String> {
    for setting in settings.split_whitespace() {
        let (name, value) = setting.split_once('=').ok_or("expected `name=number`")?;
        let known = plan.settings().into_iter().find(|known| known.0 == name);
        *known.ok_or(format!("no setting is called `{name}`"))?.1 =
            value.parse().map_err(|_| "expected a number")?;
    }
    Ok(())
}

fn parse_run(program: &Program, plan: Plan, text: &str) -> Result<FileTest, String> {
    let value = |text: &str, ty: &Type| Value::parse(text, ty).map_err(|error| error.to_string());
    let (arguments, answer) = text.rsplit_once("=> ").ok_or("expected `=> answer`")?;
    let types = Type::record(program.value_params().iter().map(|param| param.ty.clone()));
    let Value::Struct(arguments) = value(&format!("{{{arguments}}}"), &types)? else {
        return Err("expected arguments".to_owned());
    };
    let (errors, result) = match answer.strip_prefix("error ") {
        Some(rest) => rest.split_once(" or ").map_or((rest, None), |(errors, result)| (errors, Some(result))),
        None => ("", Some(answer)),
    };
    let kind = |name| ErrorKind::from_name(name).ok_or(format!("no error is called `{name}`"));
    let expected = Expected {
        errors: errors.split_terminator(", ").map(kind).collect::<Result<_, _>>()?,
        value: result.map(|result| value(result, &Case::answer_type(program))).transpose()?,
    };
    Ok(FileTest { case: Case { program: program.clone(), arguments: arguments.to_vec(), plan }, expected })
}
