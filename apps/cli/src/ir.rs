//! `arcweld ir`: programs in the IR's text form.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use arcweld::BackendChoice;
use arcweld_codegen::CLibrary;
use arcweld_ir::{Program, ProgramError, RunOptions, Value};

use crate::options::Resources;
use crate::output::{print, tell};

#[derive(clap::Subcommand)]
pub enum IrTask {
    /// Run a program and print its result
    Run {
        #[command(flatten)]
        file: ProgramFile,
        /// A literal for each parameter, such as 5L or '[1, 2, 3]'
        #[arg(value_name = "ARG")]
        arguments: Vec<String>,
        /// llvm, cranelift or interp; auto is the quickest to start
        #[arg(long, default_value = "auto")]
        backend: BackendChoice,
        /// Print the times to compile and to run on standard error
        #[arg(long)]
        timing: bool,
    },
    /// Check a program and print its type
    Check {
        #[command(flatten)]
        file: ProgramFile,
    },
    /// Print a program at a stage on its way to machine code
    Show {
        #[command(flatten)]
        file: ProgramFile,
        #[arg(long, default_value = "optimized")]
        stage: Stage,
        /// Whose ssa or asm to show
        #[arg(long, default_value = "auto")]
        backend: BackendChoice,
    },
}

#[derive(clap::Args)]
pub struct ProgramFile {
    /// The program, or - for standard input
    #[arg(value_name = "FILE")]
    path: PathBuf,
    /// A shared library with the program's cudf functions. Its code runs unchecked
    #[arg(long, value_name = "PATH")]
    library: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Stage {
    /// The IR after the optimizer
    Optimized,
    /// The form that both native backends translate
    Ssa,
    /// Cranelift's IR
    Clif,
    /// LLVM's IR
    Llvm,
    /// Machine code
    Asm,
}

pub fn run(task: &IrTask, resources: &Resources) -> Result<()> {
    let text = match task {
        IrTask::Run { file, arguments, backend, timing } => {
            let (result, times) = evaluate(&file.parse()?, arguments, *backend, resources)?;
            if *timing {
                tell(times);
            }
            result
        }
        IrTask::Check { file } => {
            let program = file.parse()?;
            let params: Vec<String> = program.params().iter().map(|param| param.ty.to_string()).collect();
            format!("|{}| -> {}", params.join(", "), program.result_type())
        }
        IrTask::Show { file, stage, backend } => listing(&file.parse()?.optimized(), *stage, *backend)?,
    };
    print(format!("{}\n", text.trim_end())).map(drop)
}

impl ProgramFile {
    fn parse(&self) -> Result<Program> {
        let name = self.path.display().to_string();
        let source = if self.path == Path::new("-") {
            std::io::read_to_string(std::io::stdin())
        } else {
            std::fs::read_to_string(&self.path)
        };
        let source = source.with_context(|| format!("cannot read {name}"))?;
        let parsed = match &self.library {
            // Without a folder, the loader would search the system's folders and not this one.
            Some(path) => {
                // SAFETY: by naming the library, the user vouches for it, as for any program that they run.
                let library = unsafe { CLibrary::open(std::path::absolute(path)?) }?;
                Program::parse_with(&source, &library)
            }
            None => Program::parse(&source),
        };
        parsed.map_err(|error| diagnostic(&error, &name, &source))
    }
}

fn diagnostic(error: &ProgramError, name: &str, source: &str) -> anyhow::Error {
    anyhow!("{}", error.render(name, source).trim_start_matches("error: "))
}

/// The result, and a line about the time that it took.
fn evaluate(
    program: &Program,
    arguments: &[String],
    backend: BackendChoice,
    resources: &Resources,
) -> Result<(String, String)> {
    ensure!(program.states().is_empty(), "the program streams into a builder, so only an engine can run it");
    let (wanted, given) = (program.params().len(), arguments.len());
    ensure!(wanted == given, "the program takes {wanted} arguments, but got {given}");
    let values = arguments.iter().zip(program.params()).map(|(text, param)| {
        let name = format!("argument {}", param.symbol.name());
        Value::parse(text.trim(), &param.ty).map_err(|error| diagnostic(&error, &name, text.trim()))
    });
    let values: Vec<Value> = values.collect::<Result<_>>()?;
    let options = RunOptions {
        memory_limit_bytes: resources.memory_limit,
        threads: Some(resources.threads()),
        ..RunOptions::default()
    };
    let backend = arcweld::backend(backend)?;
    let start = Instant::now();
    let executable = backend.compile(&program.optimized())?;
    let compile_ms = start.elapsed().as_secs_f64() * 1e3;
    let result = executable.run(&values, &options)?;
    let total_ms = start.elapsed().as_secs_f64() * 1e3;
    Ok((result.to_string(), format!("time: {total_ms:.3} ms, of which {compile_ms:.3} ms to compile")))
}

fn listing(program: &Program, stage: Stage, backend: BackendChoice) -> Result<String> {
    let (name, backend) = match stage {
        Stage::Optimized => return Ok(program.to_string()),
        Stage::Ssa => ("ssa", backend),
        Stage::Clif => ("clif", BackendChoice::Cranelift),
        Stage::Llvm => ("llvm", BackendChoice::Llvm),
        Stage::Asm => ("asm", backend),
    };
    let backend = arcweld::backend(backend)?;
    let missing = || format!("the {} backend has no {name}: choose cranelift or llvm", backend.name());
    Ok(backend.listing(program, name).with_context(missing)??)
}
