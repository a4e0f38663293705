//! The text form of programs and values.
//!
//! Text becomes [tokens](lex), then a [tree](parse) that still has macros and `?`s, and then
//! [expressions](elaborate).

mod elaborate;
mod infer;
mod lex;
mod macros;
mod number;
mod parse;
mod parse_type;
mod print;
mod report;
mod resolver;
mod spelling;
mod value;

pub use resolver::{Request, Resolver};

use crate::{Program, ProgramError};

type Parsed<T> = Result<T, ProgramError>;

impl Program {
    /// Reads and checks a program that calls no host functions.
    ///
    /// ```
    /// use arcweld_ir::Program;
    ///
    /// let program = Program::parse("|xs: vec[f64]| sum(map(xs, |x| x * x))")?;
    /// assert_eq!(program.result_type().to_string(), "f64");
    /// assert_eq!(Program::parse(&program.to_string())?, program);
    /// # Ok::<(), arcweld_ir::ProgramError>(())
    /// ```
    pub fn parse(text: &str) -> Result<Program, ProgramError> {
        Program::parse_with(text, &Vec::new())
    }

    /// Reads and checks a program, and asks `resolver` for the host functions that it calls.
    pub fn parse_with(text: &str, resolver: &dyn Resolver) -> Result<Program, ProgramError> {
        let (params, body) = elaborate::program(&parse::source(text)?, resolver)?;
        Program::new(params, body)
    }
}
