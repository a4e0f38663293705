//! The interpreter under the harness. Against its own survey, the property checks the optimizer, the printer,
//! every layout of the arguments, and states.

use arcweld_interp::backend;
use arcweld_testing::{Differential, FileTest, check_file_tests, scenarios};

#[test]
fn file_tests() {
    check_file_tests(&backend());
}

#[test]
fn scenarios() {
    scenarios::check_all(&backend());
}

#[test]
fn random_programs() {
    println!("{:?}", Differential::from_env().check(&[&backend()]));
}

#[test]
fn file_tests_fail_on_a_wrong_answer() {
    let divide = "|x: f64, y: i8| {x, 1i8 / y}";
    for run in [
        "run 1.0, 1 => {1.0, 2}",
        "run 0.0, 1 => {-0.0, 1}",
        "with tolerance=2\nrun 1.0, 1 => {1.000000000001, 1}",
        "run 1.0, 1 => error divide_by_zero",
        "run 1.0, 0 => error overflow",
        "run 1.0, 1 => error overflow or {1.0, 1}",
    ] {
        let tests = FileTest::parse(&format!("{divide}\n{run}")).unwrap();
        assert!(tests[0].check(&backend()).is_err(), "{run}");
    }
}

/// The survey finds just the answers that were worked out by hand.
#[test]
fn survey_agrees_with_file_tests() {
    for test in FileTest::built_in().into_iter().filter(|test| test.case.plan.tolerance == 0) {
        if let Some(found) = test.case.expected() {
            assert_eq!(
                (&found.errors, &found.value),
                (&test.expected.errors, &test.expected.value),
                "{test}"
            );
        }
    }
}
