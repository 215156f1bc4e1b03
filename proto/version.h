#pragma once

#define JOBD_VERSION "0.1.0"
