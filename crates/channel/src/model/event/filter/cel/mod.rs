//! The Common Expression Language, on the `cel` crate.
//!
//! That crate can limit the turns of a loop, but not the size of what a turn copies, compares or builds. So
//! [`compile`] puts calls of the functions below into an expression, and they charge the event's budget.

mod compile;
mod data;
mod pattern;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeSet,
    sync::{Arc, LazyLock, OnceLock},
};

use ::cel::{
    Context, Env, ExecutionError, FunctionContext, IdedExpr, Value,
    common::{
        ast::operators::{INDEX, OPT_INDEX, OPT_SELECT},
        types::{CelBool, CelBytes, CelInt, CelList, CelMap, CelOptional, CelString},
        value::{CowVal, Val},
    },
    context::VariableResolver,
};

use self::pattern::Pattern;
use super::{
    EvaluationError, Mistake,
    input::{BYTES_PER_STEP, Budget, Input, OverBudget},
};

/// `@read(value, times)` charges for the size of the value, that many times, and returns it.
const READ: &str = "@read";
/// `@loop(range, steps)` charges that many steps for each item, and returns the range.
const LOOP: &str = "@loop";
/// `@matches(text, index)` applies one of the program's patterns.
const MATCHES: &str = "@matches";
/// `@operand(index)` evaluates one of the program's operands of `&&` and `||`. Those operators report only one of two
/// errors, and a missing field must not hide a failure that parks the event.
const OPERAND: &str = "@operand";

/// The standard functions. A process that has no such filter never makes them.
static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| Arc::new(Env::stdlib()));

/// An expression that is fit to be a filter.
#[derive(Default)]
pub(super) struct Program {
    expr: IdedExpr,
    operands: Vec<IdedExpr>,
    patterns: Vec<Pattern>,
    /// How many operators and calls it has, and what its patterns count for.
    pub terms: usize,
    pub attributes: BTreeSet<String>,
}

/// One evaluation of a program.
struct Run {
    program: Arc<Program>,
    budget: Arc<Budget>,
    /// The first failure of an operand, other than for something missing.
    failure: OnceLock<EvaluationError>,
}

type Returned<'a, 'v> = Result<CowVal<'a, 'v>, ExecutionError>;
type Method = for<'a, 'v> fn(&Run, &mut FunctionContext<'a, 'v>) -> Returned<'a, 'v>;
type Function = Box<dyn for<'a, 'v> Fn(&mut FunctionContext<'a, 'v>) -> Returned<'a, 'v> + Send + Sync>;

impl Program {
    pub(super) fn compile(text: &str) -> Result<Self, Mistake> {
        compile::compile(text)
    }

    pub(super) fn passes(self: &Arc<Self>, input: &Input) -> Result<bool, EvaluationError> {
        let run = Run { program: Arc::clone(self), budget: Arc::clone(input.budget()), failure: OnceLock::new() };
        let (run, mut context) = (Arc::new(run), Context::with_env(Arc::clone(&ENV)));
        context.set_variable_resolver(input);
        let methods: [(_, Method); 4] =
            [(READ, Run::read), (LOOP, Run::each), (MATCHES, Run::matches), (OPERAND, Run::operand)];
        for (name, method) in methods {
            let run = Arc::clone(&run);
            let function: Function = Box::new(move |call| method(&run, call));
            context.add_function(name, function).map_err(|error| EvaluationError(error.to_string()))?;
        }
        match Value::resolve_val(&self.expr, &context).and_then(|result| boolean(&*result)) {
            Ok(passes) => Ok(passes),
            Err(error) => {
                let unreadable = || input.data.get()?.as_ref().err().cloned();
                failure(&error).or_else(|| run.failure.get().cloned()).or_else(unreadable).map_or(Ok(false), Err)
            }
        }
    }
}

impl VariableResolver for Input<'_> {
    fn resolve<'b>(&'b self, variable: &str) -> Option<CowVal<'b, 'b>> {
        if variable != "data" {
            return self.attribute(variable).map(|text| CowVal::owned(CelString::from(text)));
        }
        let data = self.data.get_or_init(|| data::parse(&self.attributes.data(), self.budget()));
        Some(CowVal::Borrowed(data.as_ref().ok()?.as_deref()?))
    }
}

impl Run {
    fn read<'a, 'v>(&self, call: &mut FunctionContext<'a, 'v>) -> Returned<'a, 'v> {
        let (times, value) = (last_number(call)?, last(call)?);
        self.charge(&*value, times)?;
        Ok(value)
    }

    fn charge(&self, value: &dyn Val, times: usize) -> Result<(), OverBudget> {
        let mut bytes = 0;
        if let Some(text) = value.downcast_ref::<CelString>() {
            bytes = text.len();
        } else if let Some(data) = value.downcast_ref::<CelBytes>() {
            bytes = data.inner().len();
        } else if let Some(list) = value.downcast_ref::<CelList>() {
            list.iter().try_for_each(|item| self.charge(&**item, times))?;
        } else if let Some(map) = value.downcast_ref::<CelMap>() {
            map.iter().try_for_each(|(key, item)| self.charge(key.inner(), times).and(self.charge(&**item, times)))?;
        } else if let Some(inner) = value.downcast_ref::<CelOptional>().and_then(CelOptional::option) {
            self.charge(inner, times)?;
        }
        self.budget.spend((1 + bytes / BYTES_PER_STEP) * times)
    }

    fn each<'a, 'v>(&self, call: &mut FunctionContext<'a, 'v>) -> Returned<'a, 'v> {
        let (steps, range) = (last_number(call)?, last(call)?);
        let items = range.as_sizer().map_or(0, |range| *range.size().inner());
        self.budget.spend(steps.saturating_mul(items.try_into().unwrap_or_default()))?;
        Ok(range)
    }

    fn matches<'a, 'v>(&self, call: &mut FunctionContext<'a, 'v>) -> Returned<'a, 'v> {
        let (index, value) = (last_number(call)?, last(call)?);
        let pattern = self.program.patterns.get(index).ok_or(ExecutionError::MissingArgumentOrTarget)?;
        let text = value.downcast_ref::<CelString>().ok_or_else(|| unexpected(&*value, "string"))?;
        Ok(CowVal::owned(CelBool::from(pattern.is_match(text, &self.budget)?)))
    }

    fn operand<'a, 'v>(&self, call: &mut FunctionContext<'a, 'v>) -> Returned<'a, 'v> {
        let operand = self.program.operands.get(last_number(call)?).ok_or(ExecutionError::MissingArgumentOrTarget)?;
        let result = Value::resolve_val(operand, call.ptx).and_then(|result| boolean(&*result));
        if let Some(failure) = result.as_ref().err().and_then(failure) {
            self.failure.get_or_init(|| failure);
        }
        Ok(CowVal::owned(CelBool::from(result?)))
    }
}

fn last<'a, 'v>(call: &mut FunctionContext<'a, 'v>) -> Returned<'a, 'v> {
    call.args.pop().ok_or(ExecutionError::MissingArgumentOrTarget)
}

fn last_number(call: &mut FunctionContext) -> Result<usize, ExecutionError> {
    let number = last(call)?.downcast_ref::<CelInt>().and_then(|number| (*number.inner()).try_into().ok());
    number.ok_or(ExecutionError::MissingArgumentOrTarget)
}

fn boolean(value: &dyn Val) -> Result<bool, ExecutionError> {
    value.downcast_ref::<CelBool>().map(|value| *value.inner()).ok_or_else(|| unexpected(value, "bool"))
}

fn unexpected(value: &dyn Val, want: &str) -> ExecutionError {
    ExecutionError::UnexpectedType { got: value.get_type().name().to_owned(), want: want.to_owned() }
}

/// No operator absorbs this error, so it ends the evaluation.
impl From<OverBudget> for ExecutionError {
    fn from(_: OverBudget) -> Self {
        Self::Interrupted
    }
}

/// `None` if the event only lacks something. The crate's own messages quote values, which must not reach a log.
fn failure(error: &ExecutionError) -> Option<EvaluationError> {
    use ExecutionError as E;
    let cause = match error {
        E::NoSuchKey(_) | E::UndeclaredReference(_) | E::IndexOutOfBounds(_) => return None,
        // What is no object, such as null, has no fields.
        E::NoSuchOverload(call) if ["_._", INDEX, OPT_INDEX, OPT_SELECT].contains(&call.function()) => return None,
        E::Interrupted => return Some(OverBudget.into()),
        E::NoSuchOverload(call) => {
            format!(
                "{} does not take {}",
                call.function().trim_matches(['_', '@']),
                call.argument_types().join(" and ")
            )
        }
        E::UnsupportedBinaryOperator(operator, left, right) => {
            format!("{operator} does not take {} and {}", left.type_of(), right.type_of())
        }
        E::UnexpectedType { got, want } => format!("expected {want}, but got {got}"),
        E::FunctionError { function, .. } => format!("{function}() cannot take this value"),
        E::DivisionByZero(_) | E::RemainderByZero(_) => "division by zero".to_owned(),
        E::Overflow(operator, ..) => format!("{operator} overflows"),
        _ => "a value is not fit for its place".to_owned(),
    };
    Some(EvaluationError(format!("cel: {cause}")))
}
