/* Linked into the static binary, so that it looks names up only with the code that it holds.
 *
 * A static glibc still loads the modules that the host's nsswitch.conf names, such as myhostname,
 * mdns4_minimal, sss and systemd. They bring the host's own glibc with them, and can crash. */

#include <features.h>
#include <nss.h>

#if !__GLIBC_PREREQ(2, 34)
#error "the static binary needs glibc 2.34 or later, which has the files and dns modules built in"
#endif

__attribute__((constructor)) static void use_built_in_modules(void)
{
    __nss_configure_lookup("hosts", "files dns");
    /* The home folder is looked up when HOME is not set. */
    __nss_configure_lookup("passwd", "files");
}
