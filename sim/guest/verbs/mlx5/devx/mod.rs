//! DEVX: the firmware's commands, turned into the calls that verbs make.

mod capabilities;
mod events;
mod keys;
mod mailbox;
mod memory;
mod objects;
mod transitions;

use mailbox::execute;
use objects::Object;

use crate::verbs::abi::{Context, Qp};
use crate::verbs::supervisor::{create, destroy, status};

/// Exports a call that takes an object, an input buffer and an output buffer.
macro_rules! commands {
    ($($name:ident($object:ident: $type:ty, $input:ident, $output:pat) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            $object: &$type,
            input: *const u8,
            input_length: usize,
            output: *mut u8,
            output_length: usize,
        ) -> i32 {
            let command = |$input: mailbox::Input, $output: &mut mailbox::Output| $body;
            // SAFETY: by the verbs contract the buffers have these lengths.
            status(unsafe { execute((input, input_length), (output, output_length), command) })
        }
    )*};
}

fn open(context: *const Context) -> &'static Context {
    // SAFETY: by the verbs contract an object's context is open.
    unsafe { &*context }
}

commands! {
    mlx5dv_devx_general_cmd(context: Context, command, answer) {
        context.device().require_connectx("mlx5dv_devx_general_cmd")?;
        capabilities::query(context, command, answer)
    }
    mlx5dv_devx_obj_modify(object: Object, command, _) {
        transitions::transit(open(object.context), (object.handle, object.qp_type), command)
    }
    mlx5dv_devx_obj_query(object: Object, command, answer) {
        transitions::query(object.handle, command, answer)
    }
    mlx5dv_devx_qp_modify(qp: Qp, command, _) {
        open(qp.context).device().require_connectx("mlx5dv_devx_qp_modify")?;
        let qp_type = qp.pair().extras.dc.map_or(qp.qp_type, |(qp_type, _)| qp_type);
        transitions::transit(open(qp.context), (qp.handle, qp_type), command)
    }
    mlx5dv_devx_qp_query(qp: Qp, command, answer) {
        open(qp.context).device().require_connectx("mlx5dv_devx_qp_query")?;
        transitions::query(qp.handle, command, answer)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mlx5dv_devx_obj_create(
    context: &Context,
    input: *const u8,
    input_length: usize,
    output: *mut u8,
    output_length: usize,
) -> *mut Object {
    create(|_| {
        context.device().require_connectx("mlx5dv_devx_obj_create")?;
        let make = |command: mailbox::Input, answer: &mut mailbox::Output| {
            objects::make(context, command, answer)
        };
        // SAFETY: by the verbs contract the buffers have these lengths.
        unsafe { execute((input, input_length), (output, output_length), make) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mlx5dv_devx_obj_destroy(object: *mut Object) -> i32 {
    // SAFETY: by the verbs contract it came from `mlx5dv_devx_obj_create`.
    unsafe { destroy((*object).destroy, (*object).handle, object) }
}
