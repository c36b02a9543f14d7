// Lets vsum.audit() learn which calls the switch has handed back to torch.
#pragma once

namespace vsum::aten {

// `why` is kept until this thread calls vsum::_take_refusal, so it must be a literal.
void note_refusal(const char *why);

}  // namespace vsum::aten
