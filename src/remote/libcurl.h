// libcurl is called through a table, so that the Python package can load it on
// first use. It and its thirty libraries would add half to the import time.

#ifndef PIPELINE_REMOTE_LIBCURL_H_
#define PIPELINE_REMOTE_LIBCURL_H_

#include <curl/curl.h>

namespace pipeline::internal {

struct Libcurl {
  decltype(&curl_global_init) global_init;
  decltype(&curl_getdate) getdate;
  decltype(&curl_easy_init) easy_init;
  decltype(&curl_easy_setopt) easy_setopt;
  decltype(&curl_easy_getinfo) easy_getinfo;
  decltype(&curl_easy_strerror) easy_strerror;
  decltype(&curl_easy_cleanup) easy_cleanup;
  decltype(&curl_multi_init) multi_init;
  decltype(&curl_multi_setopt) multi_setopt;
  decltype(&curl_multi_add_handle) multi_add_handle;
  decltype(&curl_multi_remove_handle) multi_remove_handle;
  decltype(&curl_multi_socket_action) multi_socket_action;
  decltype(&curl_multi_info_read) multi_info_read;
  decltype(&curl_slist_append) slist_append;
  decltype(&curl_slist_free_all) slist_free_all;
};

// From libcurl_linked.cc, or in Python from libcurl_on_demand.cc, where it may
// throw until it has once returned.
const Libcurl& Curl();

}  // namespace pipeline::internal

#endif  // PIPELINE_REMOTE_LIBCURL_H_
