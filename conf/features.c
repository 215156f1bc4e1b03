#include "conf/features.h"

#ifdef JOBD_STATIC
#include <nss.h>
#endif

bool features_have_pam(void) {
#ifdef JOBD_WITHOUT_PAM
    return false;
#else
    return true;
#endif
}

bool features_have_name_services(void) {
#ifdef JOBD_STATIC
    return false;
#else
    return true;
#endif
}

void features_init(void) {
#ifdef JOBD_STATIC
    /* Else glibc would load the machine's modules, and with them another libc. */
    __nss_configure_lookup("passwd", "files");
    __nss_configure_lookup("group", "files");
    __nss_configure_lookup("initgroups", "files");
#endif
}
