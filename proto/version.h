#pragma once

#define JOBD_VERSION "0.2.0"
