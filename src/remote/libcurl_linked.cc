// The only file that refers to libcurl. The Python package has it as a library
// of its own.

#include "src/remote/libcurl.h"

namespace pipeline::internal {

extern "C" const Libcurl kInfeedLibcurl = {
    .global_init = curl_global_init,
    .getdate = curl_getdate,
    .easy_init = curl_easy_init,
    .easy_setopt = curl_easy_setopt,
    .easy_getinfo = curl_easy_getinfo,
    .easy_strerror = curl_easy_strerror,
    .easy_cleanup = curl_easy_cleanup,
    .multi_init = curl_multi_init,
    .multi_setopt = curl_multi_setopt,
    .multi_add_handle = curl_multi_add_handle,
    .multi_remove_handle = curl_multi_remove_handle,
    .multi_socket_action = curl_multi_socket_action,
    .multi_info_read = curl_multi_info_read,
    .slist_append = curl_slist_append,
    .slist_free_all = curl_slist_free_all,
};

const Libcurl& Curl() { return kInfeedLibcurl; }

}  // namespace pipeline::internal
