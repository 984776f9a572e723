//! What happens when the library is loaded.

use crate::space::local;

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = on_load;

extern "C" fn on_load() {
    local::set_up();
    super::flat::warm_up();
}
